// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The ibv_wr_* interface of a software UD QP. Nothing may run before the batch is complete, so its
// requests wait here in the form that ibv_post_send takes.
#pragma once

#include "providers/mana/soft/datagram_queues.h"

namespace mana::datagram {

// The send mutex is held from start() to complete() or abort(), and guards the batch.
class Batch {
 public:
  Batch(Queues& queues, const ibv_qp_cap& cap);
  bool allocated() const { return requests_ && sges_ && inline_data_; }

  void start() { queues_.send_mutex().lock(); }
  int complete();
  void abort();
  void spoil(int error) { error_ = error_ ? error_ : error; }

  void build(const ibv_send_wr& wr);
  void set_sges(SgeList sges);
  void set_inline(std::span<const ibv_data_buf> buffers);
  void set_destination(ibv_ah* ah, uint32_t qp_num, uint32_t qkey);

 private:
  // The newest request, or null once the batch is spoilt.
  ibv_send_wr* open_request();
  void check_newest();

  Queues& queues_;
  const ibv_qp_cap cap_;
  const OwnedArray<ibv_send_wr> requests_;
  const OwnedArray<ibv_sge> sges_;
  const OwnedArray<std::byte> inline_data_;
  uint32_t count_ = 0;
  int error_ = 0;
};

}  // namespace mana::datagram

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What a workload runs on: connected QPs on one CQ, and an adapter that costs next to nothing
// because it only writes the CQEs that a real one would.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tests/rig/queues.h"
#include "tests/support/srq.h"
#include "tests/support/verbs.h"

namespace mana::bench {

inline constexpr uint32_t kMessageBytes = 8;
inline constexpr uint32_t kBufferPages = 64;
inline constexpr size_t kCacheLineBytes = 64;
inline constexpr uint32_t kRecvWqeBytes = gdma::wqe_bytes(gdma::kSmallOobEnd, 1);

enum class Variant {
  kLegacy,        // ibv_post_send and ibv_poll_cq with default locking, which any provider has
  kExtended,      // the same in the extended WQE format
  kThreadDomain,  // ibv_wr_* and ibv_cq_ex in a thread domain, in the legacy format
};

struct Shape {
  uint32_t qps = 1;
  uint32_t departed_qps = 0;  // these join the CQ after the others, and leave before the workload
  uint32_t queue_depth = 128;
  uint32_t cq_depth = 4096;
  uint32_t send_sges = 1;
  uint32_t inline_bytes = 0;
  bool fast_registration = false;
  uint32_t srq_message_bytes = 0;  // 0 unless the QPs share a receive queue
  uint32_t srq_spare_bytes = 0;    // a second SGE of each buffer, which no message reaches
  bool datagram_qp = false;        // one that never gets a message also uses the CQ

  constexpr bool soft() const { return srq_message_bytes != 0 || datagram_qp; }
};

// One QP and the adapter's progress on it. Every request is one packet.
struct Lane {
  ibv_qp* qp;
  ibv_qp_ex* qp_ex;
  uint32_t progress_trailer;
  uint32_t message_trailer;
  uint32_t message_bytes;
  test::CqRing* send_cq_ring = nullptr;
  test::CqRing* recv_cq_ring = nullptr;
  uint32_t acked_psn = 0;
  uint32_t recv_tail_bytes = 0;

  void acknowledge(uint32_t requests) {
    constexpr gdma::Cqe kProgress = test::cqe::psn_progress({}, 0);
    gdma::Cqe& cqe = send_cq_ring->next();
    cqe.serial = gdma::cqe_serial::Value::put(acked_psn += requests);
    cqe.header = kProgress.header;
    cqe.detail = kProgress.detail;
    send_cq_ring->publish(progress_trailer);
  }
  void deliver() {
    constexpr gdma::Cqe kMessage = test::cqe::received({}, 0, kMessageBytes);
    gdma::Cqe& cqe = recv_cq_ring->next();
    cqe.wqe_start_bytes = std::exchange(recv_tail_bytes, recv_tail_bytes + kRecvWqeBytes);
    cqe.header = kMessage.header;
    cqe.detail = message_bytes;
    recv_cq_ring->publish(message_trailer);
  }
};

[[noreturn]] void fail(const char* what);

class Stage {
 public:
  Stage(Variant variant, const Shape& shape, test::Doorbells doorbells = test::Doorbells::kIgnored);

  // A lane that is added after construction can be posted to and flushed, but not acknowledged.
  void add_lane();
  void keep_first_lanes(size_t count);

  test::Rig& rig() { return rig_; }
  const Shape& shape() const { return shape_; }
  ibv_pd* pd() const { return pd_.get(); }
  ibv_cq* cq() const { return cq_; }
  ibv_srq* srq() const { return srq_ ? srq_->get() : nullptr; }
  const test::Buffer& buffer() const { return buffer_; }
  std::vector<Lane>& lanes() { return lanes_; }
  const test::QpRings& first_rings() const { return rings_.front(); }
  // The buffers that the provider has put into the first QP's receive ring of its own accord.
  std::vector<std::span<std::byte>> first_staging() const;

  void finish_memory_requests(uint32_t requests) {
    finished_fsn_ += requests;
    lanes_.front().send_cq_ring->push(
        test::cqe::fsn_progress(rings_.front().mmq.name, finished_fsn_));
  }

  // Fails unless each ring's newest WQE is the last one that the adapter reported.
  void check_rings() const;

 private:
  void open_srq();
  void find_cq_rings();
  uint32_t send_wqe_bytes() const;

  Variant variant_;
  Shape shape_;
  test::Rig rig_;
  test::Device device_;
  test::Pd pd_;
  test::ThreadDomain thread_domain_;
  test::Pd parent_domain_;
  test::Cq cq_;
  std::map<uint32_t, test::CqRing> cq_rings_;  // by id
  test::Buffer buffer_;
  std::optional<test::Srq> srq_;
  std::optional<test::Qp> datagram_qp_;
  std::deque<test::Qp> qps_;
  std::vector<test::QpRings> rings_;
  std::vector<Lane> lanes_;
  uint32_t finished_fsn_ = 0;
};

}  // namespace mana::bench

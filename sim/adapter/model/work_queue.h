// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/adapter/model/fault.h"
#include "sim/adapter/model/fifo.h"
#include "sim/adapter/model/wqe_view.h"

namespace mana::sim {

// A ring of WQEs in a program's memory, and the adapter's copy of its unfinished part. Positions
// are free-running byte counts: finished <= next <= published.
class WorkQueue {
 public:
  // Whatever the buffer has beyond a power of two is not ring.
  WorkQueue(Memory& memory, const RingBuffer& buffer, VendorError unreadable);
  WorkQueue(const QpRequest& qp, const RingBuffer& buffer, VendorError unreadable)
      : WorkQueue(qp.memory_of(buffer), buffer, unreadable) {}

  // A doorbell. Returns what is wrong with it, having ignored it.
  std::optional<std::string> publish(uint32_t position);

  bool has_next() const { return next_ != published_; }
  bool has_unfinished() const { return finished_ != published_; }
  uint32_t next() const { return next_; }
  uint32_t size_bytes() const { return size_bytes_; }

  // Copies the next WQE, and a batch of those behind it. There must be one.
  MaybeFault fetch();
  // A view lasts until the next fetch() or finish().
  WqeView at(uint32_t position) const { return WqeView(copy_from(position)); }
  WqeView peek() const { return at(next_); }
  void take() { next_ += peek().size_bytes(); }
  // Forgets the oldest WQE that was taken.
  void finish();

  std::span<const Sge> copy_from(uint32_t position) const {
    return copy_.items().subspan((position - finished_) / gdma::kSgeBytes);
  }
  // Reads the ring itself.
  MaybeFault read(uint32_t position, std::span<Sge> slots) const;

 private:
  Memory& memory_;
  uint64_t address_;
  uint32_t size_bytes_;
  VendorError unreadable_;
  uint32_t finished_ = 0;
  uint32_t next_ = 0;
  uint32_t published_ = 0;
  Fifo<Sge> copy_;  // from finished_ on
};

}  // namespace mana::sim

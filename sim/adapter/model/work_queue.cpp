// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/work_queue.h"

#include <algorithm>
#include <array>
#include <bit>

namespace mana::sim {

WorkQueue::WorkQueue(Memory& memory, const RingBuffer& buffer, VendorError unreadable)
    : memory_(memory),
      address_(buffer.address),
      size_bytes_(std::bit_floor(buffer.size_bytes)),
      unreadable_(unreadable) {}

std::optional<std::string> WorkQueue::publish(uint32_t position) {
  if (position % gdma::kUnitBytes != 0) {
    return fmt::format("position {:#x} is not a multiple of 32", position);
  }
  if (static_cast<int32_t>(position - published_) < 0) {
    return fmt::format("position {:#x} moves backwards from {:#x}", position, published_);
  }
  if (position - finished_ > size_bytes_) {
    return fmt::format("position {:#x} overruns the ring of {} bytes, which is in use from {:#x}",
                       position, size_bytes_, finished_);
  }
  published_ = position;
  return std::nullopt;
}

MaybeFault WorkQueue::fetch() {
  constexpr uint32_t kBatchBytes = 4096;
  const auto copied = static_cast<uint32_t>(finished_ + copy_.size() * gdma::kSgeBytes);
  if (copied == published_ || copied - next_ >= gdma::kMaxSendWqeBytes) return {};

  std::array<Sge, kBatchBytes / gdma::kSgeBytes> batch;
  const std::span slots(batch.data(), std::min(published_ - copied, kBatchBytes) / gdma::kSgeBytes);
  if (auto problem = read(copied, slots)) return problem;
  for (const Sge& slot : slots) copy_.push(slot);
  return {};
}

void WorkQueue::finish() {
  const uint32_t size_bytes = at(finished_).size_bytes();
  copy_.pop(size_bytes / gdma::kSgeBytes);
  finished_ += size_bytes;
}

MaybeFault WorkQueue::read(uint32_t position, std::span<Sge> slots) const {
  const std::span bytes = std::as_writable_bytes(slots);
  const uint32_t offset = position & (size_bytes_ - 1);
  const size_t before_wrap = std::min<size_t>(bytes.size(), size_bytes_ - offset);
  const std::array<ReadPiece, 2> pieces{
      {{address_ + offset, bytes.data(), before_wrap},
       {address_, bytes.data() + before_wrap, bytes.size() - before_wrap}}};
  const size_t count = before_wrap == bytes.size() ? 1 : 2;
  if (memory_.read({pieces.data(), count}) == count) return {};
  return unmapped_fault(memory_, unreadable_, "a work queue", address_);
}

}  // namespace mana::sim

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/firmware/queues.h"

#include <bit>
#include <utility>

#include "gdma/doorbell.h"
#include "sim/pci/firmware/refusal.h"
#include "sim/pci/layout/registers.h"

namespace mana::sim::pci {
namespace {

constexpr uint32_t kMaxOwnRingBytes = 1 << 24;

QueueKind kind_rung_at(uint32_t doorbell) {
  if (doorbell == gdma::doorbell::kCompletionQueue) return QueueKind::kCompletion;
  return doorbell == gdma::doorbell::kSendQueue ? QueueKind::kSend : QueueKind::kRecv;
}

std::string_view name_of_queue(uint32_t doorbell) {
  constexpr std::array kNames{"SQ", "RQ", "CQ"};
  return doorbell == kEventQueueDoorbell ? "EQ" : kNames[size_t(kind_rung_at(doorbell))];
}

}  // namespace

bool QueueTable::ring(PageId page, uint32_t offset, uint64_t value) {
  const auto found = queues_.find({offset, gdma::doorbell::QueueId::get(uint32_t(value))});
  if (found == queues_.end()) return false;
  Queue& queue = *found->second;
  const std::optional<std::string> problem =
      page == queue.page_ ? queue.ring(value >> 32) : "the queue belongs to another page";
  if (problem) queue.complain(fmt::format("ignored a doorbell on page {}: {}", page, *problem));
  return true;
}

void QueueTable::require_event_queue(uint32_t id) const {
  require(queues_.contains({kEventQueueDoorbell, id}), "there is no EQ {:#x}", id);
}

void QueueTable::raise(uint32_t event_queue, EventType type, uint32_t subject) {
  const auto found = queues_.find({kEventQueueDoorbell, event_queue});
  if (found != queues_.end()) static_cast<EventQueue*>(found->second)->raise(type, subject);
}

uint32_t QueueTable::add(uint32_t doorbell, Queue& queue) {
  const std::optional<uint32_t> id =
      doorbell == kEventQueueDoorbell
          ? event_ids_.take()
          : granted(adapter_.create_ethernet_queue(kind_rung_at(doorbell)));
  if (!id) throw refuse("all {} EQs are in use", kMaxEventQueues);
  queues_[{doorbell, *id}] = &queue;
  return *id;
}

void QueueTable::remove(uint32_t doorbell, uint32_t id) {
  queues_.erase({doorbell, id});
  if (doorbell == kEventQueueDoorbell) return event_ids_.give_back(id);
  (void)adapter_.destroy_ethernet_queue(kind_rung_at(doorbell), id);
}

Queue::Queue(QueueTable& table, uint32_t doorbell, PageId page, RingBuffer buffer)
    : table_(table), buffer_(std::move(buffer)), doorbell_(doorbell), page_(page) {
  require(buffer_.address % gdma::kMinRingBytes == 0 && std::has_single_bit(buffer_.size_bytes) &&
              buffer_.size_bytes >= gdma::kMinRingBytes && buffer_.size_bytes <= kMaxOwnRingBytes,
          "the {} must start a page, and have a power of two from 4 KiB to 16 MiB, not {} bytes",
          name_of_queue(doorbell), buffer_.size_bytes);
  id_ = table_.add(doorbell, *this);
}

void Queue::complain(std::string_view problem) const {
  table_.log.violation(fmt::format("{} {:#x}: {}", name_of_queue(doorbell_), id_, problem));
}

ReportQueue::ReportQueue(QueueTable& table, uint32_t doorbell, PageId page, RingBuffer buffer,
                         uint32_t entry_bytes, bool armed)
    : Queue(table, doorbell, page, std::move(buffer)),
      entries_(buffer_.size_bytes / entry_bytes),
      armed_(armed) {}

// The last byte has the owner bits, by which the driver knows that the rest is there.
void ReportQueue::write(std::span<const std::byte> entry) {
  const uint64_t address = buffer_.address + producer_++ % entries_ * entry.size();
  const size_t last = entry.size() - 1;
  const std::array<WritePiece, 2> pieces{
      {{address, entry.data(), last}, {address + last, &entry[last], 1}}};
  if (buffer_.memory->write(pieces) != pieces.size()) {
    return complain("the ring is not in the guest's memory");
  }
  if (std::exchange(armed_, false)) notify();
}

// Drivers read only a few entries at a time, and count on an arm that is behind to fire at once.
std::optional<std::string> ReportQueue::ring(uint32_t word) {
  const uint32_t index = gdma::doorbell::CqIndex::get(word);
  if (index >= entries_ * gdma::kOwnerLaps) return "the index exceeds eight laps";
  consumer_ = index;
  armed_ = gdma::doorbell::CqArm::get(word);
  if (unread() > 0 && std::exchange(armed_, false)) notify();
  return std::nullopt;
}

EventQueue::EventQueue(QueueTable& table, PageId page, RingBuffer buffer, uint32_t vector)
    : ReportQueue(table, kEventQueueDoorbell, page, std::move(buffer), sizeof(Eqe), true),
      vector_(vector) {
  require(vector < kVectors, "there is no vector {}", vector);
}

void EventQueue::raise(EventType type, uint32_t subject) {
  waiting_.emplace(type, subject);
  push_waiting();
}

std::optional<std::string> EventQueue::ring(uint32_t word) {
  std::optional<std::string> problem = ReportQueue::ring(word);
  push_waiting();
  return problem;
}

void EventQueue::push_waiting() {
  while (!waiting_.empty() && !is_full()) {
    const auto [type, subject] = waiting_.extract(waiting_.begin()).value();
    push(Eqe{.subject = subject, .trailer = uint32_t(type)});
  }
}

RequestQueue::RequestQueue(QueueTable& table, QueueKind kind, PageId page, RingBuffer buffer)
    : Queue(table,
            kind == QueueKind::kSend ? gdma::doorbell::kSendQueue : gdma::doorbell::kRecvQueue,
            page, std::move(buffer)),
      is_send_(kind == QueueKind::kSend),
      wqes_(*buffer_.memory, buffer_, VendorError::kTxPcieWqe) {}

std::optional<WqeView> RequestQueue::peek() {
  if (!has_next()) return std::nullopt;
  const bool is_readable = !wqes_.fetch();
  if (is_readable) {
    const WqeView wqe = wqes_.peek();
    const bool has_known_oob =
        wqe.oob() == gdma::OobSize::kSmall || (is_send_ && wqe.oob() == gdma::OobSize::kLarge);
    const uint32_t max_bytes = is_send_ ? gdma::kMaxSendWqeBytes : gdma::kMaxRecvWqeBytes;
    if (has_known_oob && wqe.is_whole() && wqe.size_bytes() <= max_bytes) return wqe;
  }
  is_broken_ = true;
  complain(fmt::format("the WQE at {:#x} is {}", position(),
                       is_readable ? "malformed" : "not in the guest's memory"));
  return std::nullopt;
}

void RequestQueue::pop() {
  wqes_.take();
  wqes_.finish();
}

CompletionRing::CompletionRing(QueueTable& table, PageId page, RingBuffer buffer,
                               uint32_t event_queue, bool armed)
    : ReportQueue(table, gdma::doorbell::kCompletionQueue, page, std::move(buffer), gdma::kCqeBytes,
                  armed),
      event_queue_(event_queue) {}

}  // namespace mana::sim::pci

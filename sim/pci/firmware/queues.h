// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The queues that the function serves itself: event queues, and those of the management channel and
// of Ethernet. They share their ids and doorbell pages with the adapter's.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "sim/adapter/adapter.h"
#include "sim/adapter/model/id_pool.h"
#include "sim/adapter/model/work_queue.h"
#include "sim/pci/layout/entries.h"
#include "sim/pci/machine.h"

namespace mana::sim::pci {

inline constexpr uint32_t kMaxEventQueues = 256;

class Queue;

// Gives queues their ids, and brings them their doorbells. A kind of queue is known by the offset
// of its doorbell.
class QueueTable {
 public:
  QueueTable(Adapter& adapter, Machine& into, Log& to)
      : machine(into), log(to), adapter_(adapter) {}

  // Returns whether the doorbell was for one of these queues. It only takes note of new work, so
  // it is safe in the middle of the adapter's turn.
  bool ring(PageId page, uint32_t offset, uint64_t value);

  void require_event_queue(uint32_t id) const;
  // An event for a queue that is gone is lost.
  void raise(uint32_t event_queue, EventType type, uint32_t subject = 0);

  Machine& machine;
  Log& log;

 private:
  friend Queue;
  uint32_t add(uint32_t doorbell, Queue& queue);
  void remove(uint32_t doorbell, uint32_t id);

  Adapter& adapter_;
  IdPool event_ids_{1, kMaxEventQueues, 1, false};
  std::map<std::pair<uint32_t, uint32_t>, Queue*> queues_;
};

class Queue {
 public:
  Queue(const Queue&) = delete;
  virtual ~Queue() { table_.remove(doorbell_, id_); }

  uint32_t id() const { return id_; }

 protected:
  // Throws a Refusal if the buffer is no ring, or no id is left.
  Queue(QueueTable& table, uint32_t doorbell, PageId page, RingBuffer buffer);
  void complain(std::string_view problem) const;

  QueueTable& table_;
  const RingBuffer buffer_;

 private:
  friend QueueTable;
  // Takes the doorbell's high word, and returns what is wrong with it.
  virtual std::optional<std::string> ring(uint32_t word) = 0;

  uint32_t doorbell_;
  PageId page_;
  uint32_t id_ = 0;
};

// A ring that the device fills. While it is armed, a new entry disarms it and gives notice.
class ReportQueue : public Queue {
 protected:
  ReportQueue(QueueTable& table, uint32_t doorbell, PageId page, RingBuffer buffer,
              uint32_t entry_bytes, bool armed);

  template <class Entry>
  void push(Entry entry) {
    entry.trailer |= gdma::cqe_trailer::Owner::put(producer_ / entries_);
    write(std::as_bytes(std::span(&entry, 1)));
  }
  // As far as doorbells have told.
  uint32_t unread() const { return (producer_ - consumer_) % (entries_ * gdma::kOwnerLaps); }
  bool is_full() const { return unread() >= entries_; }
  std::optional<std::string> ring(uint32_t word) override;

 private:
  virtual void notify() = 0;
  void write(std::span<const std::byte> entry);

  uint32_t entries_;
  uint32_t producer_ = entries_;  // the first lap has owner 1
  uint32_t consumer_ = entries_;
  bool armed_;
};

class EventQueue final : public ReportQueue {
 public:
  EventQueue(QueueTable& table, PageId page, RingBuffer buffer, uint32_t vector);

  void raise(EventType type, uint32_t subject);

 private:
  void notify() override { table_.machine.interrupt(vector_); }
  std::optional<std::string> ring(uint32_t word) override;
  void push_waiting();

  uint32_t vector_;
  // What a full ring has no room for. An event that waits already says all that a second would.
  std::set<std::pair<EventType, uint32_t>> waiting_;
};

// A ring of WQEs that the driver fills.
class RequestQueue final : public Queue {
 public:
  RequestQueue(QueueTable& table, QueueKind kind, PageId page, RingBuffer buffer);

  bool is_send() const { return is_send_; }
  bool has_next() const { return !is_broken_ && wqes_.has_next(); }
  uint32_t position() const { return wqes_.next(); }
  // The next WQE, if there is one, until pop(). A malformed one stops the queue for good.
  std::optional<WqeView> peek();
  void pop();

 private:
  std::optional<std::string> ring(uint32_t word) override { return wqes_.publish(word); }

  bool is_send_;
  bool is_broken_ = false;
  WorkQueue wqes_;
};

class CompletionRing final : public ReportQueue {
 public:
  CompletionRing(QueueTable& table, PageId page, RingBuffer buffer, uint32_t event_queue,
                 bool armed);

  template <class Cqe>
  void complete(const RequestQueue& queue, Cqe cqe) {
    cqe.trailer =
        gdma::cqe_trailer::QueueId::put(queue.id()) | gdma::cqe_trailer::IsSq::put(queue.is_send());
    push(cqe);
  }

 private:
  void notify() override { table_.raise(event_queue_, EventType::kCompletion, id()); }

  uint32_t event_queue_;
};

}  // namespace mana::sim::pci

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The files from which programs read asynchronous events and completion events.
#pragma once

#include <rdma/ib_user_verbs.h>

#include "sim/kernel/core/event_queue.h"
#include "sim/kernel/core/file.h"

namespace mana::sim::kernel {

template <class Event>
class EventFile final : public File {
 public:
  EventFile(FileId id, Host& host, FileId maker) : File(id), events(host, id), owner(maker) {}

  ReadResult read(std::span<std::byte> into) override {
    if (events.empty()) return {events.ended() ? EIO : EAGAIN};
    if (into.size() < sizeof(Event)) return {EINVAL};
    const auto& [delivered, event] = events.front();
    std::ranges::copy(bytes_of(event), into.begin());
    if (delivered) ++*delivered;
    events.pop();
    return {0, sizeof(Event)};
  }

  void silence() override { events.close(); }

  // An event's source is the count that its delivery raises. A device's events have none.
  EventQueue<uint32_t, Event> events;
  const FileId owner;  // the uverbs file that made it
};

using AsyncFile = EventFile<ib_uverbs_async_event_desc>;
using ChannelFile = EventFile<ib_uverbs_comp_event_desc>;

// An object's link to an event file. libibverbs waits in destroy until the application has
// acknowledged as many events as were delivered, so unread ones must go uncounted and never arrive.
template <class Event>
class EventSource {
 public:
  EventSource() = default;
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;
  ~EventSource() {
    if (file_) file_->events.withdraw(&delivered_);
  }

  void attach(std::shared_ptr<EventFile<Event>> file) { file_ = std::move(file); }
  void raise(const Event& event) {
    if (file_) file_->events.push(&delivered_, event);
  }
  uint32_t delivered() const { return delivered_; }

 private:
  std::shared_ptr<EventFile<Event>> file_;
  uint32_t delivered_ = 0;
};

}  // namespace mana::sim::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Events that wait to be read from a file. Each belongs to a source, whose destruction withdraws
// its unread events at a cost that does not depend on how many others wait.
#pragma once

#include <list>
#include <unordered_map>
#include <vector>

#include "sim/kernel/interface/host.h"

namespace mana::sim::kernel {

template <class Source, class Event>
class EventQueue {
 public:
  struct Entry {
    Source* source;
    Event event;
  };

  // Linux drops events once memory runs out. A program that never reads gets there sooner here.
  static constexpr size_t kMaxEvents = 1 << 18;

  EventQueue(Host& host, FileId file) : host_(host), file_(file) {}

  bool empty() const { return entries_.empty(); }
  bool ended() const { return hung_up_ || closed_; }
  const Entry& front() const { return entries_.front(); }

  bool push(Source* source, const Event& event) {
    if (ended() || entries_.size() == kMaxEvents) return false;
    by_source_[source].push_back(entries_.insert(entries_.end(), {source, event}));
    tell_host();
    return true;
  }

  void pop() {
    const auto own = by_source_.find(front().source);
    own->second.pop_front();
    if (own->second.empty()) by_source_.erase(own);
    entries_.pop_front();
    tell_host();
  }

  std::vector<Event> withdraw(Source* source) {
    std::vector<Event> events;
    if (const auto own = by_source_.extract(source)) {
      for (const auto entry : own.mapped()) {
        events.push_back(entry->event);
        entries_.erase(entry);
      }
      tell_host();
    }
    return events;
  }

  // No more events will come, and readers must be woken to learn it.
  void hang_up() {
    hung_up_ = true;
    tell_host();
  }

  // The host has forgotten the file, and hears no more of it.
  void close() { closed_ = true; }

 private:
  void tell_host() {
    const bool readable = hung_up_ || !entries_.empty();
    if (closed_ || readable == readable_) return;
    readable_ = readable;
    host_.set_readable(file_, readable);
  }

  Host& host_;
  FileId file_;
  std::list<Entry> entries_;
  std::unordered_map<Source*, std::list<typename std::list<Entry>::iterator>> by_source_;
  bool readable_ = false;
  bool hung_up_ = false;
  bool closed_ = false;
};

}  // namespace mana::sim::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>

#include "sim/protocol/descriptor.h"

namespace mana::sim::host {

class EventLoop {
 public:
  // Either may be empty, and either may destroy its own Watch.
  struct Handlers {
    std::function<void()> on_ready;
    std::function<void()> on_hangup;
  };

  // Watches a descriptor for as long as it exists. It must not outlive that or the loop.
  class Watch {
   public:
    Watch(EventLoop& loop, int descriptor, Handlers handlers);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    // Whether room to write also counts as ready.
    void await_room(bool wanted);

   private:
    EventLoop& loop_;
    int descriptor_;
    uint64_t id_;
    bool awaits_room_ = false;
  };

  EventLoop();

  // Waits for events, for ever without a timeout, and handles them. Hang-ups come first, so that a
  // request sees the effect of every close() that preceded it.
  void poll(std::optional<std::chrono::nanoseconds> timeout);

 private:
  void dispatch(uint64_t id, std::function<void()> Handlers::*which);

  Descriptor epoll_;
  std::unordered_map<uint64_t, Handlers> handlers_;
  uint64_t last_id_ = 0;
};

}  // namespace mana::sim::host

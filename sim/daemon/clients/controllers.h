// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <map>
#include <optional>

#include "sim/daemon/clients/programs.h"
#include "sim/daemon/fabric/fabric.h"
#include "sim/daemon/fabric/reports.h"
#include "sim/daemon/host/event_loop.h"

namespace mana::sim::host {

// Serves the mana-sim commands that are connected, as sim/protocol/control.h describes.
class Controllers {
 public:
  Controllers(EventLoop& loop, Fabric& fabric, Reports& reports, const Programs& programs)
      : loop_(loop), fabric_(fabric), reports_(reports), programs_(programs) {}

  void add(Descriptor socket);
  static void turn_away(Descriptor socket);
  bool empty() const { return connections_.empty(); }
  bool is_stop_requested() const { return is_stop_requested_; }

  // Sends what has been queued, as far as that needs no waiting.
  void flush();

 private:
  struct Connection {
    explicit Connection(Descriptor socket) : stream(std::move(socket)) {}
    bool has_sent_answer() const {
      return stream.queued_bytes() - stream.unsent_bytes() >= answer_end_bytes;
    }

    ControlStream stream;
    uint64_t answer_end_bytes = 0;  // where in the stream the latest answer ends
    std::optional<EventLoop::Watch> watch;
  };

  void serve(uint64_t run);
  void drop(uint64_t run);
  std::string perform(uint64_t run, const ControlMessage& message);

  EventLoop& loop_;
  Fabric& fabric_;
  Reports& reports_;
  const Programs& programs_;
  std::map<uint64_t, Connection> connections_;
  uint64_t last_run_ = 0;
  bool is_stop_requested_ = false;
};

}  // namespace mana::sim::host

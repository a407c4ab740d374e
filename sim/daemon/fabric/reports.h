// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <unordered_map>

#include "sim/adapter/events.h"
#include "sim/protocol/control.h"

namespace mana::sim::host {

inline constexpr std::string_view kOutOfDescriptors =
    "the daemon has too many open files; start it under a higher `ulimit -n`";

// The body of a Topic::kFrame for a frame that is sent now.
std::string frame_message(std::span<const std::byte> frame);

// A program, as the one whom a report is about.
struct Subject {
  uint64_t run = 0;
  int pid = 0;
};

// Sends what the simulator has to say about a program to the `mana-sim run` that started it. The
// daemon itself holds nobody's terminal or pipe.
class Reports {
 public:
  void subscribe(uint64_t run, ControlStream& stream, JoinRequest wants);
  void unsubscribe(uint64_t run);

  void assign_page(PageId page, Subject subject) { page_owners_[page] = subject; }
  Subject owner_of(PageId page) const;

  void note(Subject subject, std::string_view text);
  void violation(Subject subject, std::string_view text);
  void trace(Subject subject, std::string_view text);
  void capture(std::span<const std::byte> frame);

  bool is_tracing() const { return any_wants(&JoinRequest::trace); }
  bool is_capturing() const { return any_wants(&JoinRequest::capture); }
  // Whether the adapter should pause, so that a trace or capture loses nothing.
  bool is_backed_up() const;
  uint64_t violation_count() const { return violation_count_; }

 private:
  struct Subscriber {
    ControlStream* stream;
    JoinRequest wants;
  };

  bool any_wants(bool JoinRequest::*what) const;
  void deliver(Subject subject, Topic topic, std::string_view text);

  std::map<uint64_t, Subscriber> subscribers_;
  std::unordered_map<PageId, Subject> page_owners_;
  uint64_t violation_count_ = 0;
};

}  // namespace mana::sim::host

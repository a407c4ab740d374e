// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/watch.h"

#include <fmt/format.h>

#include <cstdio>
#include <system_error>

namespace mana::sim::host {

// Not fmt::print(), which throws if stderr is closed.
void say(std::string_view text) {
  fputs(fmt::format("mana-sim: {}\n", text).c_str(), stderr);
}

void Watch::violation(std::string_view what) {
  ++violations_;
  say(fmt::format("PROTOCOL VIOLATION: {}", what));
}

void Watch::start_capture() {
  if (options_.capture_path) capture_.emplace(*options_.capture_path);
}

void Watch::capture(std::string_view frame_message) {
  if (capture_) capture_->add(frame_message);
}

void Watch::flush_capture() {
  try {
    if (capture_) capture_->flush();
  } catch (const std::system_error& failure) {
    say(failure.what());
    capture_.reset();
    has_capture_failed_ = true;
  }
}

int Watch::conclude(int status, std::string_view violator) {
  flush_capture();
  if (violations_ > 0) say(fmt::format("protocol violations by {}: {}", violator, violations_));
  if (options_.strict && violations_ > 0) return kExitStrict;
  return status == 0 && has_capture_failed_ ? kExitRunFailed : status;
}

}  // namespace mana::sim::host

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What `run` and `device` show of the model at work, and how that decides their exit status.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tools/mana-sim/capture.h"

namespace mana::sim::host {

inline constexpr int kExitStrict = 123;
inline constexpr int kExitRunFailed = 125;  // as env(1) has it

struct WatchOptions {
  bool strict = false;
  bool trace = false;
  std::optional<std::string> capture_path;
};

// Prints a line of ours to stderr.
void say(std::string_view text);

class Watch {
 public:
  explicit Watch(const WatchOptions& options) : options_(options) {}

  const WatchOptions& options() const { return options_; }
  void violation(std::string_view what);

  // Creates the file, if one is wanted.
  void start_capture();
  void capture(std::string_view frame_message);
  // A full disk ends the capture, and nothing else.
  void flush_capture();

  // Sums up, and returns the exit status of work that by itself would have had `status`.
  int conclude(int status, std::string_view violator);

 private:
  const WatchOptions& options_;
  std::optional<Capture> capture_;
  uint64_t violations_ = 0;
  bool has_capture_failed_ = false;
};

}  // namespace mana::sim::host

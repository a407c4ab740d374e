// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <sys/types.h>

#include <array>

namespace mana::sim::host {

// A path as libc should get it. One that belongs to the simulated kernel is led into the daemon's
// copy of /sys and /dev, which is brought up to date first.
class Path {
 public:
  explicit Path(const char* path);
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;

  const char* c_str() const { return path_; }
  // The device node that the path names, which in the copy is a plain file; otherwise 0.
  dev_t device_number() const { return device_number_; }
  const char* node_name() const { return node_name_; }

 private:
  const char* path_;
  const char* node_name_ = "";
  dev_t device_number_ = 0;
  std::array<char, 512> redirected_;  // small enough for a signal handler's stack
};

// Turns a resolved path inside the daemon's copy back into the one that programs know.
void hide_redirection(char* path);

}  // namespace mana::sim::host

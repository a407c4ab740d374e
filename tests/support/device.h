// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "tests/support/handles.h"

namespace mana::test {

class Device {
 public:
  // Opens the device that MANA_TEST_DEVICE names, by default the first MANA device with RDMA.
  Device();
  explicit Device(const char* name);
  // Borrows a context that a rig has opened.
  explicit Device(ibv_context* context);
  // The simulator's other device, on the profiles that have two.
  static Device ethernet();

  ibv_context* context() const { return context_; }
  ibv_device_attr attributes() const;
  ibv_port_attr port_attributes(uint8_t port = 1) const;
  ibv_gid gid(uint8_t port, int index) const;

  // The next asynchronous event, already acknowledged.
  std::optional<ibv_async_event> try_event() const;
  ibv_async_event wait_event() const;

  // Returns once `done` does, calling the idle function between tries. Throws after `patience`.
  void wait_until(const std::function<bool()>& done, const char* what) const;

  // The default is nap(). A rig without threads runs its adapter here.
  void set_idle(std::function<void()> idle) { idle_ = std::move(idle); }
  void set_patience_seconds(int seconds) { patience_seconds_ = seconds; }

 private:
  explicit Device(Context context);

  Context owned_;
  ibv_context* context_;
  std::function<void()> idle_;
  int patience_seconds_ = 30;
};

Pd make_pd(const Device& device);
Channel make_channel(const Device& device);

// Lets other threads and processes run for a moment.
void nap();

// Whether a read of the descriptor would return at once.
bool is_readable(int fd);

}  // namespace mana::test

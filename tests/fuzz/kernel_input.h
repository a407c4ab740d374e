// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Plausible parts of a command to the kernel, and the events that may come between commands.
#pragma once

#include "tests/fuzz/input.h"
#include "tests/kernel/computer.h"

namespace mana::test {

// Mostly what could be a handle, a flag, a size or an address.
inline uint32_t take_field(Input& input) {
  switch (input.below(8)) {
    case 0:
    case 1:
    case 2:
      return 0;
    case 3:
    case 4:
      return input.below(12);
    case 5:
      return 1u << input.below(32);
    case 6:
      return input.around(4096 * input.below(64));
    default:
      return input.take<uint32_t>();
  }
}

inline Bytes take_fields(Input& input, size_t size_bytes) {
  Bytes bytes;
  while (bytes.size() < size_bytes) {
    const Bytes field = to_bytes(take_field(input));
    bytes.insert(bytes.end(), field.begin(), field.end());
  }
  bytes.resize(size_bytes);
  return bytes;
}

inline void disturb(Input& input, sim::Kernel& kernel) {
  if (input.one_in(16)) return kernel.remove_device();
  if (input.one_in(2)) {
    kernel.set_port_active(input.below(4), input.one_in(2));
    return;
  }
  const sim::IpAddress address = ip(input.pick({"192.0.2.1", "2001:db8::1", "127.0.0.2"}));
  kernel.set_interfaces({{"eth0", input.below(3), false, {address}}});
}

}  // namespace mana::test

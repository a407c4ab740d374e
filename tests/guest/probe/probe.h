// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// kernel_probe makes good and bad calls and prints one line for each answer. It expects nothing:
// test_profile.py compares what it prints on Linux with what it prints under mana-sim. So it leaves
// out what depends on the machine, such as ids, keys and MAC addresses.
#pragma once

#include <fmt/format.h>
#include <netinet/in.h>

#include <cstring>
#include <string_view>

#include "tests/support/verbs.h"

namespace mana::test {

// An IPv4 address of port 1.
struct Home {
  in_addr address;
  uint8_t gid_index;
};

template <class T>
void show(std::string_view what, const T& value) {
  fmt::print("{}: {}\n", what, value);
}

inline void show_error(std::string_view what, int error) {
  show(what, error ? strerrorname_np(error) : "ok");
}

// For the calls that return -1 and set errno.
inline void show_call(std::string_view what, long result) {
  show_error(what, result < 0 ? errno : 0);
}

#define SHOW_FIELD(where, object, field) show(fmt::format("{} " #field, where), +(object).field)

void probe_attributes(const Home& home);
void probe_commands(const Home& home);
void probe_events(const Home& home);
void probe_cm(const Home& home);
void probe_proposed(const Home& home);

}  // namespace mana::test

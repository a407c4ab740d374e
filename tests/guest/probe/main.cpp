// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <arpa/inet.h>

#include <cstdio>
#include <stdexcept>

#include "tests/guest/probe/probe.h"

namespace mana::test {
namespace {

Home find_home(const char* text) {
  constexpr size_t kIpv4Offset = 12;
  Home home{};
  if (inet_pton(AF_INET, text, &home.address) != 1) throw std::runtime_error("not an address");
  const Device device;
  for (; home.gid_index < device.port_attributes().gid_tbl_len; ++home.gid_index) {
    const ibv_gid gid = device.gid(1, home.gid_index);
    if (std::memcmp(&gid.raw[kIpv4Offset], &home.address, sizeof home.address) == 0) return home;
  }
  throw std::runtime_error("port 1 does not have that address");
}

}  // namespace
}  // namespace mana::test

int main(int argc, char** argv) try {
  using namespace mana::test;
  (void)std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A crash must not hide how far it got.
  const bool is_proposed = argc == 3 && std::string_view(argv[2]) == "proposed";
  if (argc != 2 && !is_proposed)
    throw std::runtime_error("give an IPv4 address of port 1, and perhaps the word 'proposed'");
  const Home home = find_home(argv[1]);
  if (is_proposed) {
    probe_proposed(home);
    return 0;
  }
  for (const auto probe : {probe_attributes, probe_commands, probe_events, probe_cm}) probe(home);
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "kernel_probe: %s\n", error.what());
  return 1;
}

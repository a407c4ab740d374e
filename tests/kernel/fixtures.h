// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <gtest/gtest.h>

#include "tests/kernel/cm_channel.h"
#include "tests/kernel/uverbs.h"

namespace mana::test {

using enum sim::Profile;

// A computer with one program, which has opened one device: by default that for RDMA.
struct Opened {
  explicit Opened(sim::Profile profile, std::string_view node_name = {})
      : Opened(sim::KernelOptions{.profile = profile}, node_name) {}
  explicit Opened(const sim::KernelOptions& options, std::string_view node_name = {})
      : computer(options),
        verbs(program, node_name.empty() ? rdma_node_of(options.profile) : node_name) {}

  Uverbs* operator->() { return &verbs; }

  Computer computer;
  Program program{computer};
  Uverbs verbs;
};

// A computer with two programs, each with an rdma_cm channel.
struct TwoChannels {
  explicit TwoChannels(const sim::KernelOptions& options = {}) : computer(options) {}

  Computer computer;
  Program server_program{computer};
  Program client_program{computer};
  CmChannel server{server_program};
  CmChannel client{client_program};
};

using CmEvents = std::vector<uint32_t>;

inline sim::HostInterface interface(const char* name, uint32_t index,
                                    std::vector<sim::IpAddress> addresses) {
  return {.name = name, .index = index, .addresses = std::move(addresses)};
}

}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// RDMA netlink, from which libibverbs learns the devices and which driver each one needs, and
// the `rdma` tool their resources and counters.
#pragma once

#include <span>
#include <vector>

#include "sim/kernel/cm/manager.h"

namespace mana::sim::kernel {

using Datagram = std::vector<std::byte>;

std::vector<Datagram> answer_netlink(const Machine& machine, const ConnectionManager& connections,
                                     std::span<const std::byte> request, uint32_t port_id);

}  // namespace mana::sim::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// RDMA netlink, from which libibverbs learns the devices and which driver each one needs.
#pragma once

#include <span>
#include <vector>

#include "sim/kernel/core/machine.h"

namespace mana::sim::kernel {

using Datagram = std::vector<std::byte>;

std::vector<Datagram> answer_netlink(const Machine& machine, std::span<const std::byte> request,
                                     uint32_t port_id);

}  // namespace mana::sim::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The objects that programs hold, as `rdma resource` shows them.
#pragma once

#include <map>
#include <vector>

#include "sim/kernel/cm/manager.h"

namespace mana::sim::kernel {

// Netlink attributes: each RDMA_NLDEV_ATTR's payload.
using Resource = std::map<uint16_t, std::vector<std::byte>>;

// One kind of resource, with the numbers by which netlink asks for it and frames it.
struct ResourceTable {
  const char* name;
  uint16_t command;
  uint16_t table_attribute;
  uint16_t entry_attribute;
  uint16_t id_attribute;
  std::vector<Resource> entries;
};

std::vector<ResourceTable> list_resources(const Machine& machine,
                                          const ConnectionManager& connections,
                                          const Device& device);

}  // namespace mana::sim::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What differs between libibverbs' releases and forks, as measured in the one that is loaded.
// Neither its file name nor its private ABI number tells: releases that share a number have
// different tables, and NVIDIA's fork has the table of no release.
#pragma once

#include <array>

#include "providers/mana/kernel/driver.h"
#include "providers/mana/kernel/operations.h"

namespace mana::kernel {

// libibverbs reads as many slots as it has, which is 93 in release 65. A null one keeps its
// default, which answers EOPNOTSUPP.
using OperationTable = std::array<const void*, 256>;

struct Layout {
  // Gives null, or names what could not be verified. It needs no device, and asks no kernel.
  const char* measure();

  size_t context_offset;  // of the ibv_context in the library's verbs_context
  size_t qp_mask_offset;  // which is the size of the library's ibv_qp_ex
  std::array<uint8_t, driver::kOperationCount> slots;
};

}  // namespace mana::kernel

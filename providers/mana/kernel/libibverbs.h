// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Joins the provider to whichever libibverbs the process has loaded.
#pragma once

#include "providers/mana/kernel/driver.h"
#include "providers/mana/kernel/operations.h"

namespace mana::kernel {

void register_driver(const driver::DeviceOperations& operations);

// Whether we can serve this libibverbs. The first call finds its functions and measures its layout,
// and says on standard error what it could not verify. libibverbs' lock on its device list must be
// held. Everything below, and every function of driver.h, needs this to have given true.
bool fits_libibverbs();

// The number in the names of libibverbs' private symbols and of provider files.
unsigned private_abi();

// Takes over `cmd_fd`. The context is followed by `extra_bytes` of zeroes. Gives null and sets
// errno on failure.
ibv_context* new_context(ibv_device* device, int cmd_fd, size_t extra_bytes);
void delete_context(ibv_context& context);
driver::VerbsContext* verbs_context_of(ibv_context& context);
void set_operations(ibv_context& context, const driver::Operations& operations);

// Makes ibv_qp_to_qp_ex answer. The builders behind wr_abort, which only some releases have, all
// become `later_builder`; they must not be set by name.
void announce_builders(driver::Qp& qp, void (*later_builder)(ibv_qp_ex*));

}  // namespace mana::kernel

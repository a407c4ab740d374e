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

// What follows each of our contexts in memory.
struct ContextTail {
  void* owner;
  ibv_context* stand_in;  // see direct_events_to()

  static ContextTail& of(ibv_context& context) {
    return *reinterpret_cast<ContextTail*>(&context + 1);
  }
};

// Takes over `cmd_fd`. Gives null and sets errno on failure.
ibv_context* new_context(ibv_device* device, int cmd_fd);
void delete_context(ibv_context& context);
driver::VerbsContext* verbs_context_of(ibv_context& context);
void set_operations(ibv_context& context, const driver::Operations& operations);

// When libibverbs creates a CQ, QP or WQ, it names async_fd to the kernel as the file for its
// events. Where async_fd is not the kernel's, such commands go through a copy of the context that
// has `event_fd` instead. Gives 0 or an errno.
int direct_events_to(ibv_context& context, int event_fd);
// That copy, or else the context itself.
ibv_context& creating_context(ibv_context& context);

// Makes ibv_qp_to_qp_ex answer. The builders behind wr_abort, which only some releases have, all
// become `later_builder`; they must not be set by name.
void announce_builders(driver::Qp& qp, void (*later_builder)(ibv_qp_ex*));

}  // namespace mana::kernel

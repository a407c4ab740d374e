// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Where libibverbs enters: the driver's registration and its table of operations.
#include "providers/mana/verbs/provider.h"

#include "providers/mana/kernel/libibverbs.h"
#include "providers/mana/verbs/context.h"
#include "providers/mana/verbs/cq/cq_verbs.h"
#include "providers/mana/verbs/memory/device_memory.h"
#include "providers/mana/verbs/memory/mr.h"
#include "providers/mana/verbs/memory/window.h"
#include "providers/mana/verbs/qp/address_handle.h"
#include "providers/mana/verbs/qp/ethernet.h"
#include "providers/mana/verbs/qp/qp_verbs.h"
#include "providers/mana/verbs/srq/srq.h"

namespace mana {
namespace {

constinit const driver::Operations kOperations{
    .alloc_dm = alloc_dm,
    .alloc_mw = alloc_mw,
    .alloc_parent_domain = alloc_parent_domain,
    .alloc_pd = alloc_pd,
    .alloc_td = alloc_td,
    .async_event = follow_event,
    .create_ah = create_ah,
    .create_cq = create_cq,
    .create_cq_ex = create_cq_ex,
    .create_qp = create_qp,
    .create_qp_ex = create_qp_ex,
    .create_rwq_ind_table = create_indirection_table,
    .create_srq = create_srq,
    .create_wq = create_wq,
    .dealloc_mw = dealloc_mw,
    .dealloc_pd = dealloc_pd,
    .dealloc_td = dealloc_td,
    .dereg_mr = dereg_mr,
    .destroy_ah = destroy_ah,
    .destroy_cq = destroy_cq,
    .destroy_qp = destroy_qp,
    .destroy_rwq_ind_table = destroy_indirection_table,
    .destroy_srq = destroy_srq,
    .destroy_wq = destroy_wq,
    .free_context = free_context,
    .free_dm = free_dm,
    .modify_qp = modify_qp,
    .modify_srq = modify_srq,
    .poll_cq = poll_cq,
    .post_recv = post_recv,
    .post_send = post_send,
    .post_srq_recv = post_srq_recv,
    .query_device_ex = query_device,
    .query_port = query_port,
    .query_qp = query_qp,
    .query_srq = query_srq,
    .reg_dm_mr = reg_dm_mr,
    .reg_dmabuf_mr = reg_dmabuf_mr,
    .reg_mr = reg_mr,
    .req_notify_cq = req_notify_cq,
    .resize_cq = resize_cq,
};

// libibverbs learns the driver id over netlink. The PCI ids serve where only sysfs answers.
constexpr driver::MatchEntry kMatches[] = {
    {.driver_id = uapi::kDriverId, .kind = driver::MatchEntry::kDriverId},
    {.pci_vendor = uapi::kPciVendor,
     .pci_device = uapi::kPciVirtualFunction,
     .kind = driver::MatchEntry::kPci},
    {.pci_vendor = uapi::kPciVendor,
     .pci_device = uapi::kPciPhysicalFunction,
     .kind = driver::MatchEntry::kPci},
    {.kind = driver::MatchEntry::kEnd},
};

driver::VerbsContext* alloc_context(ibv_device* device, int cmd_fd, void* /*private_data*/) {
  ibv_context* context = Context::open(device, cmd_fd, kOperations);
  return context ? kernel::verbs_context_of(*context) : nullptr;
}

// Giving null lets libibverbs offer the device to its next provider.
driver::Device* alloc_device(void* /*sysfs_device*/) {
  return kernel::fits_libibverbs() ? make_owned<driver::Device>().release() : nullptr;
}

void free_device(driver::Device* device) {
  Dispose{}(device);
}

}  // namespace

bool is_ours(const ibv_context* context) {
  return context && context->ops.poll_cq == poll_cq;
}

// Static programs name this in ibv_static_providers.
extern "C"
    [[gnu::visibility("default")]] constinit const driver::DeviceOperations verbs_provider_mana{
        .name = "mana",
        .min_abi_version = uapi::kAbiVersion,
        .max_abi_version = uapi::kAbiVersion,
        .match_table = kMatches,
        .alloc_context = alloc_context,
        .alloc_device = alloc_device,
        .free_device = free_device};

[[gnu::constructor]] static void register_provider() {
  kernel::register_driver(verbs_provider_mana);
}

}  // namespace mana

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The part of libibverbs' private provider interface that we use. No distribution ships its header,
// and it changes between releases: RDMA_CORE_RELEASE names the one that this build is for.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

#include "providers/mana/kernel/operations.h"

namespace mana::driver {

struct MatchEntry {
  enum Kind : uint8_t { kEnd = 0, kPci = 1, kDriverId = 3 };

  void* data;
  uint64_t driver_id;
  uint16_t pci_vendor;
  uint16_t pci_device;
  Kind kind;
};
static_assert(sizeof(MatchEntry) == 24);

struct Device : ibv_device {
  std::byte owned_by_libibverbs[48];
};
static_assert(sizeof(Device) == 712);

struct DeviceOperations {
  const char* name;
  uint32_t min_abi_version;
  uint32_t max_abi_version;
  const MatchEntry* match_table;
  const void* static_providers;
  const void* match_device;
  verbs_context* (*alloc_context)(ibv_device*, int cmd_fd, void* private_data);
  const void* import_context;
  Device* (*alloc_device)(void* sysfs_device);
  void (*free_device)(Device*);
};
static_assert(sizeof(DeviceOperations) == 72);

struct Mr : ibv_mr {
  uint32_t kind;
  uint32_t access;
};
static_assert(sizeof(Mr) == sizeof(ibv_mr) + 8);

struct Qp : ibv_qp_ex {
  static constexpr uint32_t kHasBuilders = 1 << 1;  // ibv_qp_to_qp_ex answers

  uint32_t mask;
  void* xrc_domain;
};

struct Dm : ibv_dm {
  uint32_t kernel_handle;
};

}  // namespace mana::driver

#define MANA_PASTE_EXPANDED(a, b) a##b
#define MANA_PASTE(a, b) MANA_PASTE_EXPANDED(a, b)
#define verbs_register_driver MANA_PASTE(verbs_register_driver_, IBVERBS_PABI)

// The ibv_cmd_* functions give 0 or an errno. A command or response is a buffer and its size; see
// messages.h. An argument named `since_N` must be null, and releases before N never look at it.
#pragma GCC visibility push(default)
extern "C" {

void verbs_register_driver(const mana::driver::DeviceOperations*);
// Takes over cmd_fd, and returns zeroed memory for free().
void* _verbs_init_and_alloc_context(ibv_device*, int cmd_fd, size_t size, size_t context_offset,
                                    uint32_t driver_id);
void verbs_set_ops(verbs_context*, const mana::driver::Operations*);
void verbs_uninit_context(verbs_context*);
int ibv_dontfork_range(void* start, size_t size);
int ibv_dofork_range(void* start, size_t size);
extern bool verbs_allow_disassociate_destroy;
#if RDMA_CORE_RELEASE >= 37
void __verbs_log(verbs_context*, uint32_t level, const char* format, ...);
#endif

#if RDMA_CORE_RELEASE >= 57
int ibv_cmd_get_context(verbs_context*, void* command, size_t, void* null, void* response, size_t);
#else
int ibv_cmd_get_context(verbs_context*, void* command, size_t, void* response, size_t);
#endif
int ibv_cmd_query_device_any(ibv_context*, const ibv_query_device_ex_input*, ibv_device_attr_ex*,
                             size_t, void* response, size_t*);
int ibv_cmd_query_port(ibv_context*, uint8_t port, ibv_port_attr*, void* command, size_t);

int ibv_cmd_alloc_pd(ibv_context*, ibv_pd*, void* command, size_t, void* response, size_t);
int ibv_cmd_dealloc_pd(ibv_pd*);

int ibv_cmd_reg_mr(ibv_pd*, void* address, size_t length, uint64_t iova, int access,
                   mana::driver::Mr*, void* command, size_t, void* response, size_t);
int ibv_cmd_reg_dmabuf_mr(ibv_pd*, uint64_t offset, size_t length, uint64_t iova, int fd,
                          int access, mana::driver::Mr*, void* since_54);
int ibv_cmd_reg_dm_mr(ibv_pd*, mana::driver::Dm*, uint64_t offset, size_t length, unsigned access,
                      mana::driver::Mr*, void* null);
int ibv_cmd_dereg_mr(mana::driver::Mr*);
int ibv_cmd_alloc_mw(ibv_pd*, ibv_mw_type, ibv_mw*, void* command, size_t, void* response, size_t);
int ibv_cmd_dealloc_mw(ibv_mw*);
int ibv_cmd_alloc_dm(ibv_context*, const ibv_alloc_dm_attr*, mana::driver::Dm*, void* null);
int ibv_cmd_free_dm(mana::driver::Dm*);

int ibv_cmd_create_cq(ibv_context*, int entries, ibv_comp_channel*, int vector, ibv_cq*,
                      void* command, size_t, void* response, size_t);
int ibv_cmd_destroy_cq(ibv_cq*);

int ibv_cmd_create_qp(ibv_pd*, ibv_qp*, ibv_qp_init_attr*, void* command, size_t, void* response,
                      size_t);
int ibv_cmd_create_qp_ex2(ibv_context*, mana::driver::Qp*, ibv_qp_init_attr_ex*, void* command,
                          size_t, void* response, size_t, void* since_64);
int ibv_cmd_modify_qp(ibv_qp*, ibv_qp_attr*, int mask, void* command, size_t);
int ibv_cmd_destroy_qp(ibv_qp*);

int ibv_cmd_create_ah(ibv_pd*, ibv_ah*, ibv_ah_attr*, void* response, size_t);
int ibv_cmd_destroy_ah(ibv_ah*);

int ibv_cmd_create_wq(ibv_context*, ibv_wq_init_attr*, ibv_wq*, void* command, size_t,
                      void* response, size_t);
int ibv_cmd_destroy_wq(ibv_wq*);
int ibv_cmd_create_rwq_ind_table(ibv_context*, ibv_rwq_ind_table_init_attr*, ibv_rwq_ind_table*,
                                 void* response, size_t);
int ibv_cmd_destroy_rwq_ind_table(ibv_rwq_ind_table*);
}
#pragma GCC visibility pop

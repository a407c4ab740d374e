// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The part of libibverbs' private provider interface that we use. No distribution ships its header,
// and it changes between releases, so nothing here depends on the release that we are built
// against. What does differ is measured in the loaded library; see layout.h.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

namespace mana::driver {

// The loaded library's `verbs_context`. That structure grows at its start, so a pointer to the one
// in our header would be a pointer into the middle of the library's.
struct VerbsContext;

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
  const void* operations;
  int references;
  std::byte owned_by_libibverbs[228];  // 36 are in use, and the rest is room to grow
};

struct DeviceOperations {
  const char* name;
  uint32_t min_abi_version;
  uint32_t max_abi_version;
  const MatchEntry* match_table;
  const void* static_providers;
  const void* match_device;
  VerbsContext* (*alloc_context)(ibv_device*, int cmd_fd, void* private_data);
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

// ibv_qp_ex grows at its end, and libibverbs keeps a mask and a pointer behind it. Our size is the
// same with every header and library, so that the provider's fields are at constant offsets.
// ibv_cq_ex needs no such room: libibverbs is given only its ibv_cq, and an application may call
// only the readers that it asked for.
struct Qp : ibv_qp_ex {
  static constexpr size_t kBytes = 480;
  static constexpr size_t kLaterBuildersOffset = offsetof(ibv_qp_ex, wr_abort) + sizeof(void*);
  static constexpr size_t kPrivateBytes = 16;
  static constexpr uint32_t kHasBuilders = 1 << 1;  // in the mask; ibv_qp_to_qp_ex then answers

  std::byte room[kBytes - sizeof(ibv_qp_ex)];
};

struct Dm : ibv_dm {
  uint32_t kernel_handle;
};

// libibverbs fills in as much of an ibv_port_attr as its own header has.
struct PortAttributes : ibv_port_attr {
  std::byte room[128];
};

using LogFunction = void(VerbsContext*, uint32_t level, const char* format, ...);

template <class Signature>
struct Function;

// A function of the loaded libibverbs. Releases append optional pointers to these, even without
// changing the private ABI number, so each call passes one more null than we know of.
template <class Result, class... Arguments>
struct Function<Result(Arguments...)> {
  Result operator()(Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments..., void*)>(address)(arguments..., nullptr);
  }

  void* address = nullptr;
};

}  // namespace mana::driver

// Private symbols carry the private ABI number as their version, so linking to them would tie us to
// one number. They are looked up by name instead.
//
// The ibv_cmd_* functions give 0 or an errno. A command or response is a buffer and its size; see
// messages.h. An argument named `since_N` must be null, and releases before N never look at it.
// clang-format off
#define MANA_LIBIBVERBS_FUNCTIONS(F)                                                               \
  /* Takes over cmd_fd, and returns zeroed memory for free(). */                                   \
  F(_verbs_init_and_alloc_context, driver::VerbsContext*(ibv_device*, int cmd_fd, size_t size,     \
                                                         size_t offset, uint32_t driver_id))       \
  F(verbs_set_ops, void(driver::VerbsContext*, const void* const* table))                          \
  F(verbs_uninit_context, void(driver::VerbsContext*))                                             \
  F(ibv_cmd_get_context, int(driver::VerbsContext*, void* command, size_t, void* null,             \
                             void* response, size_t))                                              \
  F(ibv_cmd_query_device_any, int(ibv_context*, const ibv_query_device_ex_input*,                  \
                                  ibv_device_attr_ex*, size_t, void* response, size_t*))           \
  F(ibv_cmd_query_port, int(ibv_context*, uint8_t port, ibv_port_attr*, void* command, size_t))    \
  F(ibv_cmd_alloc_pd, int(ibv_context*, ibv_pd*, void* command, size_t, void* response, size_t))   \
  F(ibv_cmd_dealloc_pd, int(ibv_pd*))                                                              \
  F(ibv_cmd_reg_mr, int(ibv_pd*, void* address, size_t length, uint64_t iova, int access,          \
                        driver::Mr*, void* command, size_t, void* response, size_t))               \
  F(ibv_cmd_reg_dmabuf_mr, int(ibv_pd*, uint64_t offset, size_t length, uint64_t iova, int fd,     \
                               int access, driver::Mr*, void* since_54))                           \
  F(ibv_cmd_reg_dm_mr, int(ibv_pd*, driver::Dm*, uint64_t offset, size_t length, unsigned access,  \
                           driver::Mr*, void* null))                                               \
  F(ibv_cmd_dereg_mr, int(driver::Mr*))                                                            \
  F(ibv_cmd_alloc_mw, int(ibv_pd*, ibv_mw_type, ibv_mw*, void* command, size_t, void* response,    \
                          size_t))                                                                 \
  F(ibv_cmd_dealloc_mw, int(ibv_mw*))                                                              \
  F(ibv_cmd_alloc_dm, int(ibv_context*, const ibv_alloc_dm_attr*, driver::Dm*, void* null))        \
  F(ibv_cmd_free_dm, int(driver::Dm*))                                                             \
  F(ibv_cmd_create_cq, int(ibv_context*, int entries, ibv_comp_channel*, int vector, ibv_cq*,      \
                           void* command, size_t, void* response, size_t))                         \
  F(ibv_cmd_create_qp, int(ibv_pd*, ibv_qp*, ibv_qp_init_attr_ex* plain, void* command, size_t,    \
                           void* response, size_t))                                                \
  F(ibv_cmd_create_qp_ex2, int(ibv_context*, driver::Qp*, ibv_qp_init_attr_ex*, void* command,     \
                               size_t, void* response, size_t, void* since_64))                    \
  F(ibv_cmd_modify_qp, int(ibv_qp*, ibv_qp_attr*, int mask, void* command, size_t))                \
  F(ibv_cmd_create_ah, int(ibv_pd*, ibv_ah*, ibv_ah_attr*, void* response, size_t))                \
  F(ibv_cmd_destroy_ah, int(ibv_ah*))                                                              \
  F(ibv_cmd_create_wq, int(ibv_context*, ibv_wq_init_attr*, ibv_wq*, void* command, size_t,        \
                           void* response, size_t))                                                \
  F(ibv_cmd_create_rwq_ind_table, int(ibv_context*, ibv_rwq_ind_table_init_attr*,                  \
                                      ibv_rwq_ind_table*, void* response, size_t))                 \
  F(ibv_cmd_destroy_rwq_ind_table, int(ibv_rwq_ind_table*))
// clang-format on

namespace mana {

// kernel::fits_libibverbs fills all of these in, before there is any device.
#define MANA_DEFINE(name, signature) inline constinit driver::Function<signature> name;
MANA_LIBIBVERBS_FUNCTIONS(MANA_DEFINE)
#undef MANA_DEFINE
inline constinit const bool* verbs_allow_disassociate_destroy = nullptr;
// Release 36 has no log, and this stays null.
inline constinit driver::LogFunction* verbs_log = nullptr;

}  // namespace mana

// These are missing from the public header, but their symbols are public.
#pragma GCC visibility push(default)
extern "C" {
int ibv_dontfork_range(void* start, size_t size);
int ibv_dofork_range(void* start, size_t size);
}
#pragma GCC visibility pop

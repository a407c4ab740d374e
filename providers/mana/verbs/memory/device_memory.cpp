// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/memory/device_memory.h"

#include "providers/mana/kernel/driver.h"
#include "providers/mana/verbs/object.h"

namespace mana {
namespace {

int refuse_copy(ibv_dm* dm) {
  return refuse(dm->context, EOPNOTSUPP, "the CPU cannot reach device memory; use READ or WRITE");
}

}  // namespace

ibv_dm* alloc_dm(ibv_context* context, ibv_alloc_dm_attr* attr) {
  return create<driver::Dm>(context, [&](driver::Dm& dm) {
    if (attr->comp_mask) return refuse(context, EOPNOTSUPP, "device memory takes no options");
    dm.memcpy_to_dm = [](ibv_dm* to, uint64_t, const void*, size_t) { return refuse_copy(to); };
    dm.memcpy_from_dm = [](void*, ibv_dm* from, uint64_t, size_t) { return refuse_copy(from); };
    return checked(context, ibv_cmd_alloc_dm(context, attr, &dm, nullptr),
                   "allocate device memory");
  });
}

int free_dm(ibv_dm* verbs) {
  auto& dm = static_cast<driver::Dm&>(*verbs);
  return dispose_unless(checked(dm.context, ibv_cmd_free_dm(&dm), "free the device memory"), dm);
}

}  // namespace mana

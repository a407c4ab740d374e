// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The provider's objects that a request can point to, as far as posting needs them.
#pragma once

#include <infiniband/manadv.h>

#include "gdma/address_vector.h"
#include "gdma/wqe.h"
#include "providers/mana/datapath/shadow/fmr_state.h"

namespace mana {

// In a UD request, a Q_Key with this bit stands for the QP's own.
inline constexpr uint32_t kOwnQkey = 1u << 31;

struct AddressHandle : ibv_ah {
  gdma::AddressVector vector;
};

struct FastRegion : manadv_fmr {
  const void* domain;  // must be the QP's
  FmrState* state;
  ibv_sge table;  // of the latest mapping
  bool oob_in_sgl;
};

// See manadv_set_reg_fmr_wr.
inline FastRegion* fast_region_of(const ibv_send_wr& wr) {
  return static_cast<FastRegion*>(reinterpret_cast<manadv_fmr*>(wr.wr.rdma.remote_addr));
}

}  // namespace mana

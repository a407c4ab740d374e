// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <infiniband/verbs.h>

#include "gdma/vendor_error.h"

namespace mana {

// The completion of a request that did not succeed; never IBV_WC_SUCCESS, whatever the code.
ibv_wc failed_completion(uint64_t wr_id, uint32_t qp_num, ibv_wc_opcode opcode,
                         gdma::VendorError code);

}  // namespace mana

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <infiniband/verbs.h>

#include "gdma/vendor_error.h"

namespace mana {

// The status of a request or receive that ended with this code. It is never IBV_WC_SUCCESS.
ibv_wc_status status_of(gdma::VendorError code, bool receive);

}  // namespace mana

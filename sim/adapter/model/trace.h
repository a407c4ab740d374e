// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Decoded lines for people.
#pragma once

#include <string>
#include <string_view>

#include "gdma/cqe.h"
#include "sim/adapter/model/wqe_view.h"

namespace mana::sim {

std::string_view to_string(WqeType type);

std::string describe_doorbell(uint32_t offset, uint64_t value);
std::string describe_cqe(const gdma::Cqe& cqe);

// Of WQEs that have passed their checks.
std::string describe_send_wqe(WqeView wqe);
std::string describe_mmq_wqe(WqeView wqe);
std::string describe_sges(WqeView wqe);

}  // namespace mana::sim

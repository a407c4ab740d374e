// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What firmware accepts in the commands that create and modify queues.
#pragma once

#include "sim/adapter/commands.h"
#include "sim/adapter/config.h"

namespace mana::sim {

Status check_cq_request(const CqRequest& request, const Limits& limits);
Status check_qp_request(const QpRequest& request, const AdapterConfig& config);
Status check_qp_change(Transport transport, QpState from, const QpChange& change,
                       const Limits& limits);

}  // namespace mana::sim

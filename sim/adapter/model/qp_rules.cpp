// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/qp_rules.h"

#include <bit>
#include <initializer_list>

#include "gdma/geometry.h"
#include "sim/adapter/model/fault.h"
#include "sim/adapter/opcodes.h"
#include "sim/adapter/status.h"

namespace mana::sim {
namespace {

struct Bound {
  const char* name;
  std::optional<uint32_t> value;
  uint32_t most;
};

Status check_bounds(std::initializer_list<Bound> bounds) {
  for (const Bound& bound : bounds) {
    if (bound.value.value_or(0) > bound.most) {
      return refuse("{} is {}, above the limit of {}", bound.name, bound.value.value_or(0),
                    bound.most);
    }
  }
  return Done{};
}

Status check_ring(const char* name, uint64_t address, uint64_t size_bytes, uint64_t max_bytes) {
  if (address % gdma::kMinRingBytes != 0) {
    return refuse("the {} at {:#x} does not start a page", name, address);
  }
  if (!std::has_single_bit(size_bytes) || size_bytes < gdma::kMinRingBytes ||
      size_bytes > max_bytes) {
    return refuse("the {} has {} bytes, not a power of two from 4096 to {}", name, size_bytes,
                  max_bytes);
  }
  return Done{};
}

Status check_rings(const QpRequest& request, const Limits& limits) {
  const bool reliable = request.transport == Transport::kRc;
  const bool has_rollback =
      request.send_ring.size_bytes % gdma::kMinRingBytes == sizeof(gdma::RollbackArea);
  if (reliable && !request.fixed_wqes && !has_rollback) {
    return refuse("a send ring of variable-size WQEs needs a rollback area");
  }
  RingBuffer send_ring = request.send_ring;
  if (reliable && has_rollback) send_ring.size_bytes -= sizeof(gdma::RollbackArea);

  const bool has_mmq =
      request.transport == Transport::kUc || (reliable && request.mmq_ring.size_bytes != 0);
  const struct {
    const char* name;
    RingBuffer buffer;
    bool wanted;
    uint32_t max_bytes;
  } rings[] = {{"send ring", send_ring, true, limits.max_ring_bytes},
               {"receive ring", request.recv_ring, true, limits.max_ring_bytes},
               {"responder's send ring", request.responder_ring, reliable, limits.max_ring_bytes},
               {"READ ring", request.read_ring, reliable, limits.max_read_ring_bytes},
               {"MMQ ring", request.mmq_ring, has_mmq, limits.max_ring_bytes}};
  for (const auto& [name, buffer, wanted, max_bytes] : rings) {
    if (!wanted && buffer.size_bytes != 0) return refuse("this type of QP has no {}", name);
    if (!wanted) continue;
    if (auto status = check_ring(name, buffer.address, buffer.size_bytes, max_bytes); !status) {
      return status;
    }
  }
  return Done{};
}

bool may_move(QpState from, QpState to) {
  switch (to) {
    case QpState::kReset:
    case QpState::kError:
      return true;
    case QpState::kInit:
      return from == QpState::kReset || from == QpState::kInit;
    case QpState::kRtr:
      return from == QpState::kInit;
    case QpState::kRts:
      return from == QpState::kRtr || from == QpState::kRts;
    default:
      return false;
  }
}

Status check_move(Transport transport, QpState from, const QpChange& change) {
  const QpState to = change.state.value_or(from);
  if (!may_move(from, to)) {
    return refuse("a QP cannot move from {} to {}", to_string(from), to_string(to));
  }
  if (to == QpState::kRtr && transport != Transport::kUd &&
      !(change.route && change.mtu_bytes && change.dest_qp && change.rq_psn)) {
    return refuse("RTR needs the address, the MTU, the peer's QP number and the receive PSN");
  }
  if (to == QpState::kRts && (change.mtu_bytes || change.dest_qp || change.rq_psn)) {
    return refuse("the MTU, the peer's QP number and the receive PSN are fixed from RTR on");
  }
  if (to == QpState::kRts && change.sq_psn.has_value() != (from == QpState::kRtr)) {
    return refuse("the send PSN must be set from RTR to RTS, and not later");
  }
  return Done{};
}

}  // namespace

Status check_cq_request(const CqRequest& request, const Limits& limits) {
  constexpr uint64_t kEntryBytes = 64;
  if (!request.memory) return refuse("a CQ needs memory");
  return check_ring("CQ ring", request.address, request.entries * kEntryBytes,
                    limits.max_cq_entries * kEntryBytes);
}

Status check_qp_request(const QpRequest& request, const AdapterConfig& config) {
  const Limits& limits = config.limits;
  const bool reliable = request.transport == Transport::kRc;
  if (!request.memory) return refuse("a QP needs memory");
  if (request.is_gsi && request.transport != Transport::kUd) return refuse("the GSI QP is UD");
  if (request.fixed_wqes && !reliable) return refuse("only RC has fixed-size WQEs");
  if (reliable && (request.fixed_wqes || request.mmq_ring.size_bytes != 0) &&
      !config.features.extended_wqes) {
    return refuse("this firmware has neither fixed-size WQEs nor an MMQ for RC");
  }
  const uint32_t max_send_sge = request.fixed_wqes
                                    ? std::min(limits.max_send_sge, gdma::kMaxLongOobSges)
                                    : limits.max_send_sge;
  if (auto status = check_bounds({{"max_send_wr", request.max_send_wr, limits.max_qp_wr},
                                  {"max_recv_wr", request.max_recv_wr, limits.max_qp_wr},
                                  {"max_send_sge", request.max_send_sge, max_send_sge},
                                  {"max_recv_sge", request.max_recv_sge, limits.max_recv_sge}});
      !status) {
    return status;
  }
  return check_rings(request, limits);
}

Status check_qp_change(Transport transport, QpState from, const QpChange& change,
                       const Limits& limits) {
  if (auto status = check_move(transport, from, change); !status) return status;
  if (change.mtu_bytes && !is_mtu(*change.mtu_bytes)) {
    return refuse("{} bytes is no MTU", *change.mtu_bytes);
  }
  if (change.port == 0) return refuse("ports count from 1");
  return check_bounds({{"the port", change.port, limits.ports},
                       {"dest_qp_num", change.dest_qp, 0xff'ffff},
                       {"max_rd_atomic", change.max_rd_atomic, limits.max_rd_atomic},
                       {"max_dest_rd_atomic", change.max_dest_rd_atomic, limits.max_rd_atomic},
                       {"retry_cnt", change.retry_count, 7},
                       {"rnr_retry", change.rnr_retry, 7},
                       {"min_rnr_timer", change.min_rnr_timer, 31},
                       {"timeout", change.timeout, 31}});
}

}  // namespace mana::sim

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/transitions.h"

#include <optional>

#include "providers/mana/datapath/base/c_enum.h"
#include "providers/mana/verbs/context.h"

namespace mana {
namespace {

struct Masks {
  int required = 0;
  int optional = 0;
};

// Draining the send queue (SQD) is not offered: nothing public says that the adapter can.
std::optional<Masks> masks_of(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  const auto if_rc = [&](int mask) { return type == IBV_QPT_RC ? mask : 0; };
  const auto if_connected = [&](int mask) { return type != IBV_QPT_UD ? mask : 0; };
  const auto moves = [&](ibv_qp_state a, ibv_qp_state b) { return from == a && to == b; };
  const int rights = type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  const int initial = IBV_QP_PKEY_INDEX | IBV_QP_PORT | rights;
  const int running =
      IBV_QP_CUR_STATE | rights | if_connected(IBV_QP_PATH_MIG_STATE) | if_rc(IBV_QP_MIN_RNR_TIMER);

  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return Masks{};
  if (moves(IBV_QPS_RESET, IBV_QPS_INIT)) return Masks{.required = initial};
  if (moves(IBV_QPS_INIT, IBV_QPS_INIT)) return Masks{.optional = initial};
  if (moves(IBV_QPS_INIT, IBV_QPS_RTR)) {
    return Masks{if_connected(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
                     if_rc(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
                 IBV_QP_PKEY_INDEX | rights};
  }
  if (moves(IBV_QPS_RTR, IBV_QPS_RTS)) {
    return Masks{IBV_QP_SQ_PSN | if_rc(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                       IBV_QP_MAX_QP_RD_ATOMIC),
                 running};
  }
  if (moves(IBV_QPS_RTS, IBV_QPS_RTS)) return Masks{.optional = running};
  return std::nullopt;
}

int check_values(ibv_context* context, const ibv_qp_attr& attr, int mask) {
  const kernel::Abilities& abilities = Context::of(context).abilities();
  const struct {
    int bit;
    const char* name;
    uint32_t value;
    uint32_t least;
    uint32_t most;
  } limits[] = {
      {IBV_QP_PKEY_INDEX, "pkey_index", attr.pkey_index, 0, 0},
      {IBV_QP_PATH_MTU, "path_mtu", integer_of(attr.path_mtu), IBV_MTU_256, IBV_MTU_4096},
      {IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr.max_rd_atomic, 0, abilities.max_reads_sent},
      {IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr.max_dest_rd_atomic, 0,
       abilities.max_reads_served},
  };
  for (const auto& [bit, name, value, least, most] : limits) {
    if ((mask & bit) && (value < least || value > most)) {
      return refuse(context, EINVAL, "%s is %u, outside %u to %u", name, value, least, most);
    }
  }
  return 0;
}

}  // namespace

int check_modify(const ibv_qp& qp, ibv_qp_state from, const ibv_qp_attr& attr, int mask) {
  if (mask & IBV_QP_RATE_LIMIT) return refuse(qp.context, EOPNOTSUPP, "QPs have no rate limit");
  const uint32_t to = mask & IBV_QP_STATE ? integer_of(attr.qp_state) : uint32_t{from};
  const std::optional<Masks> masks =
      to <= IBV_QPS_ERR ? masks_of(qp.qp_type, from, ibv_qp_state(to)) : std::nullopt;
  if (!masks) {
    return refuse(qp.context, EINVAL, "QP %u cannot move from state %d to %u", qp.qp_num, from, to);
  }
  const int missing = masks->required & ~mask;
  const int surplus = mask & ~(masks->required | masks->optional | IBV_QP_STATE);
  if (missing || surplus) {
    return refuse(qp.context, EINVAL,
                  "to move QP %u from state %d to %u, the mask lacks %#x and must not have %#x",
                  qp.qp_num, from, to, missing, surplus);
  }
  if ((mask & IBV_QP_CUR_STATE) && integer_of(attr.cur_qp_state) != from) {
    return refuse(qp.context, EINVAL, "cur_qp_state is wrong: QP %u is in %d", qp.qp_num, from);
  }
  return check_values(qp.context, attr, mask);
}

void record_attributes(ibv_qp_attr& record, const ibv_qp_attr& attr, int mask) {
  constexpr uint32_t kSerialMask = 0xff'ffff;
  if (mask & IBV_QP_STATE) record.qp_state = attr.qp_state;
  if (mask & IBV_QP_ACCESS_FLAGS) record.qp_access_flags = attr.qp_access_flags;
  if (mask & IBV_QP_PORT) record.port_num = attr.port_num;
  if (mask & IBV_QP_QKEY) record.qkey = attr.qkey;
  if (mask & IBV_QP_AV) record.ah_attr = attr.ah_attr;
  if (mask & IBV_QP_PATH_MTU) record.path_mtu = attr.path_mtu;
  if (mask & IBV_QP_TIMEOUT) record.timeout = attr.timeout;
  if (mask & IBV_QP_RETRY_CNT) record.retry_cnt = attr.retry_cnt;
  if (mask & IBV_QP_RNR_RETRY) record.rnr_retry = attr.rnr_retry;
  if (mask & IBV_QP_RQ_PSN) record.rq_psn = attr.rq_psn & kSerialMask;
  if (mask & IBV_QP_SQ_PSN) record.sq_psn = attr.sq_psn & kSerialMask;
  if (mask & IBV_QP_MAX_QP_RD_ATOMIC) record.max_rd_atomic = attr.max_rd_atomic;
  if (mask & IBV_QP_MAX_DEST_RD_ATOMIC) record.max_dest_rd_atomic = attr.max_dest_rd_atomic;
  if (mask & IBV_QP_MIN_RNR_TIMER) record.min_rnr_timer = attr.min_rnr_timer;
  if (mask & IBV_QP_DEST_QPN) record.dest_qp_num = attr.dest_qp_num;
}

}  // namespace mana

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The arguments of ibv_modify_qp that connect a QP of any type. mana-check, the tests and the
// benchmark all connect through these, which therefore need nothing but libibverbs.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>

namespace mana::tools {

// What ibv_modify_qp is told on the way to RTS.
struct Path {
  ibv_mtu mtu = IBV_MTU_1024;
  uint32_t psn = 0;      // of both directions
  uint8_t timeout = 14;  // 67 ms
  uint8_t retry_count = 7;
  uint8_t rnr_retry = 7;       // for ever
  uint8_t min_rnr_timer = 10;  // 0.32 ms
  uint8_t max_reads = 16;
  unsigned access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  uint32_t qkey = 0x1111'2222;
  uint8_t port = 1;
  std::optional<uint8_t> gid_index;
};

// The arguments of one ibv_modify_qp.
struct Transition {
  ibv_qp_attr attr;
  int mask;
};

inline ibv_ah_attr address_vector(const ibv_gid& peer, const Path& path) {
  return {.grh = {.dgid = peer, .sgid_index = path.gid_index.value_or(0), .hop_limit = 64},
          .is_global = 1,
          .port_num = path.port};
}

inline Transition to_state(ibv_qp_state state) {
  return {{.qp_state = state}, IBV_QP_STATE};
}

inline Transition to_init(const Path& path, ibv_qp_type type = IBV_QPT_RC) {
  return {{.qp_state = IBV_QPS_INIT,
           .qkey = path.qkey,
           .qp_access_flags = path.access,
           .port_num = path.port},
          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
              (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)};
}

inline Transition to_rtr(const ibv_ah_attr& route, uint32_t peer_qp, const Path& path,
                         ibv_qp_type type) {
  int mask = IBV_QP_STATE;
  if (type != IBV_QPT_UD) mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  if (type == IBV_QPT_RC) mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  return {{.qp_state = IBV_QPS_RTR,
           .path_mtu = path.mtu,
           .rq_psn = path.psn,
           .dest_qp_num = peer_qp,
           .ah_attr = route,
           .max_dest_rd_atomic = path.max_reads,
           .min_rnr_timer = path.min_rnr_timer},
          mask};
}

inline Transition to_rts(const Path& path, ibv_qp_type type = IBV_QPT_RC) {
  int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
  if (type == IBV_QPT_RC)
    mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  return {{.qp_state = IBV_QPS_RTS,
           .sq_psn = path.psn,
           .max_rd_atomic = path.max_reads,
           .timeout = path.timeout,
           .retry_cnt = path.retry_count,
           .rnr_retry = path.rnr_retry},
          mask};
}

}  // namespace mana::tools

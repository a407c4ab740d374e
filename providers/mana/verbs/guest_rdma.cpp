// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/guest_rdma.h"

#include <netinet/in.h>

#include <cstring>
#include <initializer_list>
#include <memory>

#include "providers/mana/datapath/base/spin_lock.h"
#include "providers/mana/kernel/log.h"

namespace mana {
namespace {

// Every Azure VM has such an address. Resolving a link-local one could take a second, or fail for
// reasons of its own.
bool find_ipv4_gid(ibv_context* context, uint8_t port, int table_length, ibv_gid_entry& entry) {
  for (int index = 0; index < table_length; ++index) {
    if (ibv_query_gid_ex(context, port, index, &entry, 0) != 0) continue;
    in6_addr address;
    std::memcpy(&address, &entry.gid, sizeof address);
    if (entry.gid_type == IBV_GID_TYPE_ROCE_V2 && IN6_IS_ADDR_V4MAPPED(&address)) return true;
  }
  return false;
}

// This sends no packet. Gives 0 or an errno.
int connect_to_itself(ibv_qp& qp, const ibv_gid_entry& own) {
  const auto port = uint8_t(own.port_num);
  ibv_qp_attr attr{
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = qp.qp_num,
      .ah_attr = {.grh = {.dgid = own.gid, .sgid_index = uint8_t(own.gid_index), .hop_limit = 64},
                  .is_global = 1,
                  .port_num = port},
      .max_rd_atomic = 1,
      .max_dest_rd_atomic = 1,
      .min_rnr_timer = 12,
      .port_num = port,
      .timeout = 14,
      .retry_cnt = 7,
      .rnr_retry = 7};
  const auto enter = [&](ibv_qp_state state, int mask) {
    attr.qp_state = state;
    return ibv_modify_qp(&qp, &attr, IBV_QP_STATE | mask);
  };
  int error = enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  if (error) return error;
  error = enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (error) return error;
  return enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                IBV_QP_MAX_QP_RD_ATOMIC);
}

template <class T>
using TrialObject = std::unique_ptr<T, int (*)(T*)>;

// The kernel gives EPROTO for whatever the firmware refuses. Any other failure answers nothing.
std::optional<bool> refuses_to_connect(ibv_context* context, const ibv_gid_entry& own) {
  const TrialObject<ibv_pd> pd(ibv_alloc_pd(context), ibv_dealloc_pd);
  if (!pd) return {};
  const TrialObject<ibv_cq> cq(ibv_create_cq(context, 2, nullptr, nullptr, 0), ibv_destroy_cq);
  if (!cq) return {};
  ibv_qp_init_attr attr{
      .send_cq = cq.get(), .recv_cq = cq.get(), .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  const TrialObject<ibv_qp> qp(ibv_create_qp(pd.get(), &attr), ibv_destroy_qp);
  if (!qp) return {};

  const int error = connect_to_itself(*qp, own);
  if (error == 0) return false;
  if (error != EPROTO) return {};
  kernel::refuse(context, error, "this VM has no Guest RDMA, so no port is reported as active");
  return true;
}

}  // namespace

void GuestRdma::correct(ibv_context* context, uint8_t port, ibv_port_attr& attr) {
  if (attr.state != IBV_PORT_ACTIVE) return;
  const Guard guard(mutex_);
  ibv_gid_entry own{};
  if (!missing_.has_value() && find_ipv4_gid(context, port, attr.gid_tbl_len, own)) {
    missing_ = refuses_to_connect(context, own);
  }
  if (missing_.value_or(false)) attr.state = IBV_PORT_INIT;
}

}  // namespace mana

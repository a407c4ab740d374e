// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The kernel keeps no QP state. It checks ports and addresses, and leaves the rest to firmware.
#include <infiniband/verbs.h>

#include "sim/kernel/uverbs/command.h"
#include "sim/kernel/verbs/address.h"

namespace mana::sim::kernel {
namespace {

constexpr uint32_t kPsnMask = 0xff'ffff;
constexpr uint32_t kPrivilegedQkey = 1u << 31;

ib_uverbs_ah_attr address_vector_of(const ib_uverbs_qp_dest& destination) {
  ib_uverbs_ah_attr vector{
      .grh = {.sgid_index = destination.sgid_index, .traffic_class = destination.traffic_class},
      .is_global = destination.is_global,
      .port_num = destination.port_num};
  std::ranges::copy(destination.dgid, vector.grh.dgid);
  return vector;
}

// RoCE v2 spreads flows over paths by folding the flow label, or else the QP numbers, into this.
uint16_t udp_source_port(uint32_t flow_label, uint32_t local_qp, uint32_t remote_qp) {
  uint64_t label = flow_label;
  if (!label) {
    label = uint64_t{local_qp} * remote_qp;
    label ^= label >> 20;
    label ^= label >> 40;
  }
  return 0xc000 | ((label & 0x3fff) ^ ((label >> 14) & 0x3f));
}

void check_as_core(const Context& context, const Qp& qp, const ib_uverbs_modify_qp& request) {
  const uint32_t mask = request.attr_mask;
  const uint32_t port =
      mask & IBV_QP_PORT ? context.network.port(request.port_num).number : qp.port;
  if ((mask & IBV_QP_AV) && request.dest.port_num != port) {
    refuse(EINVAL, "the address is for port {}, the QP on port {}", request.dest.port_num, port);
  }
  if (mask & IBV_QP_ALT_PATH) refuse(EINVAL, "RoCE has no alternate paths");
  if (((mask & IBV_QP_STATE) && request.qp_state > IBV_QPS_ERR) ||
      ((mask & IBV_QP_CUR_STATE) && request.cur_qp_state > IBV_QPS_ERR)) {
    refuse(EINVAL, "there is no such QP state");
  }
  if ((mask & IBV_QP_QKEY) && (request.qkey & kPrivilegedQkey) &&
      context.driver.machine.options.unprivileged) {
    refuse(EPERM, "Q_Key {:#x} needs CAP_NET_RAW", request.qkey);
  }
}

QpChange change_of(const Context& context, const Qp& qp, const ib_uverbs_modify_qp& request) {
  const auto given = [&](uint32_t flag, uint32_t value) {
    return request.attr_mask & flag ? std::optional(value) : std::nullopt;
  };
  const uint32_t mtu_bytes = request.path_mtu <= IBV_MTU_4096 ? 128u << request.path_mtu : 0;
  QpChange change{
      .port = given(IBV_QP_PORT, request.port_num),
      .mtu_bytes = given(IBV_QP_PATH_MTU, mtu_bytes),
      .dest_qp = given(IBV_QP_DEST_QPN, request.dest_qp_num),
      .rq_psn = given(IBV_QP_RQ_PSN, request.rq_psn & kPsnMask),
      .sq_psn = given(IBV_QP_SQ_PSN, request.sq_psn & kPsnMask),
      .max_dest_rd_atomic = given(IBV_QP_MAX_DEST_RD_ATOMIC, request.max_dest_rd_atomic),
      .retry_count = given(IBV_QP_RETRY_CNT, request.retry_cnt),
      .rnr_retry = given(IBV_QP_RNR_RETRY, request.rnr_retry),
      .min_rnr_timer = given(IBV_QP_MIN_RNR_TIMER, request.min_rnr_timer)};
  if (request.attr_mask & IBV_QP_STATE) change.state = static_cast<QpState>(request.qp_state);
  if (context.features.all_qp_attributes) {
    change.timeout = given(IBV_QP_TIMEOUT, request.timeout);
    change.access = given(IBV_QP_ACCESS_FLAGS, request.qp_access_flags);
    change.max_rd_atomic = given(IBV_QP_MAX_QP_RD_ATOMIC, request.max_rd_atomic);
    change.qkey = given(IBV_QP_QKEY, request.qkey);
  }
  if (request.attr_mask & IBV_QP_AV) {
    Route route = resolve_route(context, address_vector_of(request.dest));
    route.udp_source_port =
        udp_source_port(request.dest.flow_label, qp.number, request.dest_qp_num);
    change.route = route;
  }
  return change;
}

void modify_qp(const WriteCommand& command, const ib_uverbs_modify_qp& request,
               uint32_t last_flag) {
  Context& context = command.context();
  if (request.attr_mask >= 2 * last_flag) {
    refuse(EOPNOTSUPP, "the mask {:#x} has unknown flags", request.attr_mask);
  }
  const auto qp = context.get<Qp>(request.qp_handle);
  command.call.note("qp={:#x} mask={:#x}", qp->number, request.attr_mask);
  check_as_core(context, *qp, request);
  if (qp->type == IBV_QPT_RAW_PACKET) refuse(EOPNOTSUPP, "a raw QP has no states");

  const QpChange change = change_of(context, *qp, request);
  if (change.state) command.call.note("state={}", to_string(*change.state));
  if (change.route) command.call.note("to={}", to_text(change.route->dest_gid));
  if (change.dest_qp) command.call.note("dest_qp={:#x}", *change.dest_qp);
  // Its number may be another program's by now.
  if (!qp->firmware.pending()) refuse(EPROTO, "the process that held the QP's rings has ended");
  // Reports of such VMs say only that rdma_accept fails so. Its first new step is the one to RTR.
  if (change.state == QpState::kRtr && context.driver.machine.options.no_guest_rdma) {
    refuse(EPROTO, "firmware refused: this VM has no Guest RDMA");
  }
  granted(context.adapter.modify_qp(qp->number, change));
  qp->port = change.port.value_or(qp->port);
}

void modify_qp_by_write(const WriteCommand& command) {
  modify_qp(command, command.request<ib_uverbs_modify_qp>(), IBV_QP_DEST_QPN);
}

// This form adds the rate limit, which the model does not enforce.
void modify_qp_by_extended_write(const WriteCommand& command) {
  using Response = ib_uverbs_ex_modify_qp_resp;
  command.respond(Response{.response_length = command.response_length<Response>()});
  modify_qp(command, command.request<ib_uverbs_ex_modify_qp>().base, IBV_QP_RATE_LIMIT);
}

constexpr WriteSpec kModifyQpWrites[] = {
    {IB_USER_VERBS_CMD_MODIFY_QP, "modify_qp", modify_qp_by_write, sizeof(ib_uverbs_modify_qp)},
    {extended(IB_USER_VERBS_EX_CMD_MODIFY_QP), "modify_qp", modify_qp_by_extended_write,
     sizeof(ib_uverbs_modify_qp), sizeof(ib_uverbs_ex_modify_qp_resp)},
};

}  // namespace

const CommandTable kModifyQpCommands{kModifyQpWrites, {}};

}  // namespace mana::sim::kernel

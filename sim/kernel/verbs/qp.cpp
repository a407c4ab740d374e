// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The core's half of creating and destroying a QP.
#include "sim/kernel/verbs/qp.h"

#include <cstddef>

namespace mana::sim::kernel {
namespace {

// The driver looks at none of them.
constexpr uint32_t kQpFlags =
    IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK | IB_UVERBS_QP_CREATE_SCATTER_FCS |
    IB_UVERBS_QP_CREATE_CVLAN_STRIPPING | IB_UVERBS_QP_CREATE_PCI_WRITE_END_PADDING |
    IB_UVERBS_QP_CREATE_SQ_SIG_ALL;

struct QpArguments {
  uint64_t type;
  uint64_t user_handle;
  ib_uverbs_qp_cap capacity;
  uint64_t pd;
  std::optional<uint64_t> send_cq;
  std::optional<uint64_t> recv_cq;
  std::optional<uint64_t> table;
  bool has_srq = false;
  std::optional<int> event_descriptor;
};

void resolve_handles(const Context& context, const QpArguments& arguments, Qp& qp) {
  if (arguments.has_srq) refuse(EINVAL, "the device has no SRQs");
  qp.pd = context.get<Pd>(arguments.pd);
  if (arguments.send_cq) qp.send_cq = context.get<Cq>(*arguments.send_cq);
  if (arguments.recv_cq) qp.recv_cq = context.get<Cq>(*arguments.recv_cq);
  if (!arguments.table) {
    if (!qp.send_cq || !qp.recv_cq) refuse(EINVAL, "a QP needs two CQs");
    return;
  }
  qp.table = context.get<IndirectionTable>(*arguments.table);
  if (arguments.type != IB_UVERBS_QPT_RAW_PACKET || qp.recv_cq || arguments.capacity.max_recv_wr ||
      arguments.capacity.max_recv_sge) {
    refuse(EINVAL, "only a raw QP without a receive queue can have an indirection table");
  }
}

std::shared_ptr<Qp> make_qp(const Command& command, const QpArguments& arguments) {
  Context& context = command.context();
  const ib_uverbs_qp_cap& capacity = arguments.capacity;
  command.call.note("type={} send_wr={} recv_wr={} send_sge={} recv_sge={}", arguments.type,
                    capacity.max_send_wr, capacity.max_recv_wr, capacity.max_send_sge,
                    capacity.max_recv_sge);
  auto qp = std::make_shared<Qp>();
  qp->type = arguments.type;
  qp->process = command.call.caller.id();
  qp->user_handle = arguments.user_handle;
  qp->events.attach(context.async_file(command.call, arguments.event_descriptor));
  resolve_handles(context, arguments, *qp);

  if (arguments.type == IB_UVERBS_QPT_RC) {
    build_rc_qp(command, capacity, *qp);
  } else if (arguments.type == IB_UVERBS_QPT_UC && context.features.uc) {
    build_uc_qp(command, capacity, *qp);
  } else if (arguments.type == IB_UVERBS_QPT_UD && context.features.proposals) {
    build_ud_qp(command, capacity, *qp);
  } else if (arguments.type == IB_UVERBS_QPT_UD && context.features.kernel_ud) {
    refuse(EOPNOTSUPP, "UD QPs are for the kernel alone");
  } else if (arguments.type != IB_UVERBS_QPT_RAW_PACKET) {
    refuse(EINVAL, "this kernel lacks QP type {}", arguments.type);
  } else if (context.driver.machine.options.unprivileged) {
    refuse(EPERM, "raw QPs need CAP_NET_RAW");
  } else if (qp->table) {
    build_rss_qp(command, *qp);
  } else {
    build_raw_qp(command, capacity, *qp);
  }
  return qp;
}

template <class Request>
QpArguments qp_arguments_of(const Request& request) {
  return {.type = request.qp_type,
          .user_handle = request.user_handle,
          .capacity = {request.max_send_wr, request.max_recv_wr, request.max_send_sge,
                       request.max_recv_sge, request.max_inline_data},
          .pd = request.pd_handle,
          .send_cq = request.send_cq_handle,
          .recv_cq = request.recv_cq_handle,
          .has_srq = request.is_srq != 0};
}

// The kernel checks no capability, and grants each one as it was asked for.
ib_uverbs_create_qp_resp creation_response(uint32_t handle, const Qp& qp,
                                           const ib_uverbs_qp_cap& asked) {
  return {handle,
          qp.number,
          asked.max_send_wr,
          asked.max_recv_wr,
          asked.max_send_sge,
          asked.max_recv_sge,
          asked.max_inline_data};
}

void create_qp_by_write(const WriteCommand& command) {
  const QpArguments arguments = qp_arguments_of(command.request<ib_uverbs_create_qp>());
  const auto qp = make_qp(command, arguments);
  command.context().add(command.call, qp, [&](uint32_t handle) {
    command.respond(creation_response(handle, *qp, arguments.capacity));
  });
}

void create_qp_by_extended_write(const WriteCommand& command) {
  using Response = ib_uverbs_ex_create_qp_resp;
  const auto request = command.request<ib_uverbs_ex_create_qp>();
  if ((request.comp_mask & ~IB_UVERBS_CREATE_QP_SUP_COMP_MASK) || request.reserved ||
      (request.create_flags & ~kQpFlags)) {
    refuse(EINVAL, "unknown flags or reserved fields are set");
  }
  QpArguments arguments = qp_arguments_of(request);
  if (request.comp_mask & IB_UVERBS_CREATE_QP_MASK_IND_TABLE) {
    arguments.table = request.rwq_ind_tbl_handle;
    arguments.recv_cq.reset();
    if (!request.max_send_wr) arguments.send_cq.reset();
  }
  const auto qp = make_qp(command, arguments);
  command.context().add(command.call, qp, [&](uint32_t handle) {
    command.respond(Response{.base = creation_response(handle, *qp, arguments.capacity),
                             .response_length = command.response_length<Response>()});
  });
}

void create_qp_by_method(const Method& method) {
  const Attributes& attributes = method.attributes;
  const auto optional_handle = [&](uint16_t id) {
    return attributes.has(id) ? std::optional(attributes.handle(id)) : std::nullopt;
  };
  attributes.flags(UVERBS_ATTR_CREATE_QP_FLAGS, kQpFlags);
  const QpArguments arguments{
      .type = attributes.value<uint64_t>(UVERBS_ATTR_CREATE_QP_TYPE),
      .user_handle = attributes.value<uint64_t>(UVERBS_ATTR_CREATE_QP_USER_HANDLE),
      .capacity = attributes.value<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP),
      .pd = attributes.handle(UVERBS_ATTR_CREATE_QP_PD_HANDLE),
      .send_cq = optional_handle(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE),
      .recv_cq = optional_handle(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE),
      .table = optional_handle(UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE),
      .has_srq = attributes.has(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE),
      .event_descriptor = attributes.descriptor(UVERBS_ATTR_CREATE_QP_EVENT_FD)};
  const auto qp = make_qp(method, arguments);
  attributes.put(UVERBS_ATTR_CREATE_QP_RESP_CAP, arguments.capacity);
  attributes.put(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, qp->number);
  method.context().add(method.call, qp, [&](uint32_t handle) {
    attributes.put_handle(UVERBS_ATTR_CREATE_QP_HANDLE, handle);
  });
}

void destroy_qp_by_write(const WriteCommand& command) {
  command.context().destroy<Qp>(
      command.call, command.request<ib_uverbs_destroy_qp>().qp_handle,
      [&](const Qp& qp) { command.respond(ib_uverbs_destroy_qp_resp{qp.events.delivered()}); });
}

void destroy_qp_by_method(const Method& method) {
  const Attributes& attributes = method.attributes;
  method.context().destroy<Qp>(method.call, attributes.handle(UVERBS_ATTR_DESTROY_QP_HANDLE),
                               [&](const Qp& qp) {
                                 attributes.put(UVERBS_ATTR_DESTROY_QP_RESP,
                                                ib_uverbs_destroy_qp_resp{qp.events.delivered()});
                               });
}

constexpr WriteSpec kQpWrites[] = {
    {IB_USER_VERBS_CMD_CREATE_QP, "create_qp", create_qp_by_write, sizeof(ib_uverbs_create_qp),
     sizeof(ib_uverbs_create_qp_resp), DriverPayload::kUsed},
    {extended(IB_USER_VERBS_EX_CMD_CREATE_QP), "create_qp", create_qp_by_extended_write,
     offsetof(ib_uverbs_ex_create_qp, create_flags), sizeof(ib_uverbs_ex_create_qp_resp),
     DriverPayload::kUsed},
    {IB_USER_VERBS_CMD_DESTROY_QP, "destroy_qp", destroy_qp_by_write, sizeof(ib_uverbs_destroy_qp),
     sizeof(ib_uverbs_destroy_qp_resp)},
};

constexpr MethodSpec kQpMethods[] = {
    {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, "create_qp", create_qp_by_method,
     UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, DriverPayload::kUsed},
    {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, "destroy_qp", destroy_qp_by_method,
     UVERBS_ATTR_DESTROY_QP_RESP},
};

}  // namespace

const CommandTable kQpCommands{kQpWrites, kQpMethods};

}  // namespace mana::sim::kernel

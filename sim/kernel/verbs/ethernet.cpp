// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What DPDK uses: raw QPs to send, and WQs under an indirection table and an RSS QP to receive.
#include <cstddef>
#include <set>

#include "sim/kernel/verbs/qp.h"
#include "uapi/mana_abi.h"

namespace mana::sim::kernel {
namespace {

constexpr uint32_t kMaxRawSendSges = 30;

uint32_t add_queue(Context& context, Qp& qp, QueueKind kind) {
  const uint32_t id = granted(context.adapter.create_ethernet_queue(kind));
  qp.ethernet_queues.emplace_back(
      [&context, kind, id] { (void)context.adapter.destroy_ethernet_queue(kind, id); });
  return id;
}

void require_unused(const Cq& cq) {
  if (cq.rnic_id || cq.spent) refuse(EINVAL, "each queue needs an unused Ethernet CQ");
}

}  // namespace

// The VF's own network interface, which would hold the port, is taken to be down.
void build_raw_qp(const Command& command, const ib_uverbs_qp_cap& capacity, Qp& qp) {
  Context& context = command.context();
  const auto request = command.payload.request<uapi::RawQpCommand>();
  const uint32_t port = context.network.port(request.port).number;
  if (capacity.max_send_wr > context.adapter.config().limits.max_qp_wr ||
      capacity.max_send_sge > kMaxRawSendSges) {
    refuse(EINVAL, "too many requests or SGEs");
  }
  require_unused(*qp.send_cq);

  std::weak_ptr<PortClaim>& claim = context.driver.port_claims[port];
  qp.port_claim = claim.lock();
  if (!qp.port_claim) claim = qp.port_claim = std::make_shared<PortClaim>(PortClaim{qp.pd.get()});
  if (qp.port_claim->pd != qp.pd.get()) {
    refuse(context.features.since_7_3 ? EBUSY : ENODEV, "port {} belongs to another PD", port);
  }

  qp.pins.push_back(context.pin_ring(command.call, request.sq_buf_addr, request.sq_buf_size));
  const uapi::RawQpResponse response{.sqid = add_queue(context, qp, QueueKind::kSend),
                                     .cqid = add_queue(context, qp, QueueKind::kCompletion),
                                     .tx_vp_offset = port};
  command.call.note("port={} sq={:#x} cq={:#x}", port, response.sqid, response.cqid);
  command.payload.respond_in_full(response);
  qp.send_cq->spent = true;
}

void build_rss_qp(const Command& command, Qp& qp) {
  Context& context = command.context();
  const auto request = command.payload.request<uapi::RssQpCommand>();
  const uint32_t port = context.network.port(request.port).number;
  const auto& wqs = qp.table->wqs;
  if (wqs.size() > uapi::kMaxRssEntries) refuse(EINVAL, "{} WQs are too many", wqs.size());
  if (request.rx_hash_function != uapi::RssQpCommand::kToeplitz ||
      request.rx_hash_key_len > uapi::kRssKeyBytes) {
    refuse(EINVAL, "the hash must be Toeplitz, with a key of at most {} bytes", uapi::kRssKeyBytes);
  }
  const auto claim = context.driver.port_claims[port].lock();
  if (claim && claim->pd == qp.pd.get()) qp.port_claim = claim;
  if (!qp.port_claim && context.features.rss_needs_raw_qp) {
    refuse(EINVAL, "this PD has no raw QP on port {} yet", port);
  }

  uapi::RssQpResponse response{};
  std::set<Cq*> cqs;
  for (const auto& wq : wqs) {
    require_unused(*wq->cq);
    if (!cqs.insert(wq->cq.get()).second) refuse(EINVAL, "a CQ would serve two queues");
    response.entries[response.num_entries++] = {
        .cqid = add_queue(context, qp, QueueKind::kCompletion),
        .wqid = add_queue(context, qp, QueueKind::kRecv)};
  }
  command.call.note("port={} wqs={}", port, wqs.size());
  command.payload.respond_in_full(response);
  for (Cq* cq : cqs) cq->spent = true;
}

namespace {

// A WQ is only pinned memory until an RSS QP takes it, and it raises no events.
std::shared_ptr<Wq> make_wq(const Command& command, uint64_t type, uint64_t pd, uint64_t cq) {
  Context& context = command.context();
  if (type != IB_UVERBS_WQT_RQ) refuse(EINVAL, "there is no WQ type {}", type);
  auto wq = std::make_shared<Wq>();
  wq->pd = context.get<Pd>(pd);
  wq->cq = context.get<Cq>(cq);
  const auto request = command.payload.request<uapi::WqCommand>();
  command.call.note("bytes={}", request.wq_buf_size);
  wq->pin = context.pin_ring(command.call, request.wq_buf_addr, request.wq_buf_size);
  return wq;
}

void create_wq_by_write(const WriteCommand& command) {
  using Response = ib_uverbs_ex_create_wq_resp;
  const auto request = command.request<ib_uverbs_ex_create_wq>();
  if (request.comp_mask) refuse(EOPNOTSUPP, "unknown flags are set");
  const auto wq = make_wq(command, request.wq_type, request.pd_handle, request.cq_handle);
  command.context().add(command.call, wq, [&](uint32_t handle) {
    command.respond(Response{.response_length = command.response_length<Response>(),
                             .wq_handle = handle,
                             .max_wr = request.max_wr,
                             .max_sge = request.max_sge});
  });
}

void create_wq_by_method(const Method& method) {
  const Attributes& attributes = method.attributes;
  const auto wq = make_wq(method, attributes.value<uint64_t>(UVERBS_ATTR_CREATE_WQ_TYPE),
                          attributes.handle(UVERBS_ATTR_CREATE_WQ_PD_HANDLE),
                          attributes.handle(UVERBS_ATTR_CREATE_WQ_CQ_HANDLE));
  attributes.put(UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR,
                 attributes.value<uint32_t>(UVERBS_ATTR_CREATE_WQ_MAX_WR));
  attributes.put(UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE,
                 attributes.value<uint32_t>(UVERBS_ATTR_CREATE_WQ_MAX_SGE));
  if (attributes.has(UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM)) {
    attributes.put(UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, uint32_t{0});
  }
  method.context().add(method.call, wq, [&](uint32_t handle) {
    attributes.put_handle(UVERBS_ATTR_CREATE_WQ_HANDLE, handle);
  });
}

void destroy_wq_by_write(const WriteCommand& command) {
  using Response = ib_uverbs_ex_destroy_wq_resp;
  const auto request = command.request<ib_uverbs_ex_destroy_wq>();
  if (request.comp_mask) refuse(EOPNOTSUPP, "unknown flags are set");
  command.context().destroy<Wq>(command.call, request.wq_handle, [&](const Wq&) {
    command.respond(Response{.response_length = command.response_length<Response>()});
  });
}

void destroy_wq_by_method(const Method& method) {
  const Attributes& attributes = method.attributes;
  method.context().destroy<Wq>(method.call, attributes.handle(UVERBS_ATTR_DESTROY_WQ_HANDLE),
                               [&](const Wq&) { attributes.put(UVERBS_ATTR_DESTROY_WQ_RESP, 0u); });
}

void create_table(const WriteCommand& command) {
  using Request = ib_uverbs_ex_create_rwq_ind_table;
  using Response = ib_uverbs_ex_create_rwq_ind_table_resp;
  Context& context = command.context();
  const auto request = parse_prefix<Request>(command.core);
  if (request.comp_mask) refuse(EOPNOTSUPP, "unknown flags are set");
  if (request.log_ind_tbl_size > IB_USER_VERBS_MAX_LOG_IND_TBL_SIZE) {
    refuse(EINVAL, "2^{} entries are too many", request.log_ind_tbl_size);
  }
  const size_t end = sizeof(Request) + (sizeof(uint32_t) << request.log_ind_tbl_size);
  if (command.core.size() < end) refuse(ENOSPC, "the list of WQs is cut short");
  if (!is_zero_from(command.core, end)) refuse(EOPNOTSUPP, "the command has unknown members");

  auto table = std::make_shared<IndirectionTable>();
  for (size_t at = sizeof(Request); at < end; at += sizeof(uint32_t)) {
    table->wqs.push_back(
        context.get<Wq>(parse_prefix<uint32_t>(std::span(command.core).subspan(at))));
  }
  command.call.note("wqs={}", table->wqs.size());
  context.add(command.call, table, [&](uint32_t handle) {
    command.respond(
        Response{.response_length = command.response_length<Response>(), .ind_tbl_handle = handle});
  });
}

void destroy_table_by_write(const WriteCommand& command) {
  const auto request = command.request<ib_uverbs_ex_destroy_rwq_ind_table>();
  if (request.comp_mask) refuse(EOPNOTSUPP, "unknown flags are set");
  command.context().destroy<IndirectionTable>(command.call, request.ind_tbl_handle);
}

constexpr WriteSpec kEthernetWrites[] = {
    {extended(IB_USER_VERBS_EX_CMD_CREATE_WQ), "create_wq", create_wq_by_write,
     offsetof(ib_uverbs_ex_create_wq, create_flags), sizeof(ib_uverbs_ex_create_wq_resp),
     DriverPayload::kUsed},
    {extended(IB_USER_VERBS_EX_CMD_DESTROY_WQ), "destroy_wq", destroy_wq_by_write,
     sizeof(ib_uverbs_ex_destroy_wq), sizeof(ib_uverbs_ex_destroy_wq_resp)},
    {extended(IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL), "create_rwq_ind_table", create_table,
     sizeof(ib_uverbs_ex_create_rwq_ind_table), sizeof(ib_uverbs_ex_create_rwq_ind_table_resp)},
    {extended(IB_USER_VERBS_EX_CMD_DESTROY_RWQ_IND_TBL), "destroy_rwq_ind_table",
     destroy_table_by_write, sizeof(ib_uverbs_ex_destroy_rwq_ind_table)},
};

constexpr MethodSpec kEthernetMethods[] = {
    {UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE, "create_wq", create_wq_by_method,
     UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, DriverPayload::kUsed},
    {UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_DESTROY, "destroy_wq", destroy_wq_by_method,
     UVERBS_ATTR_DESTROY_WQ_RESP},
    {UVERBS_OBJECT_RWQ_IND_TBL, UVERBS_METHOD_RWQ_IND_TBL_DESTROY, "destroy_rwq_ind_table",
     destroy_by_method<IndirectionTable>, UVERBS_ATTR_DESTROY_RWQ_IND_TBL_HANDLE},
};

}  // namespace

const CommandTable kEthernetCommands{kEthernetWrites, kEthernetMethods};

}  // namespace mana::sim::kernel

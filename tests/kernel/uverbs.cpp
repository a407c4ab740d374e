// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/kernel/uverbs.h"

#include <rdma/rdma_user_ioctl_cmds.h>

#include <cstring>
#include <system_error>

namespace mana::test {
namespace {

void append(Bytes& to, const Bytes& more) {
  to.insert(to.end(), more.begin(), more.end());
}

uint16_t words(size_t size_bytes, size_t word_bytes) {
  return size_bytes / word_bytes;
}

Bytes frame_original(uint32_t code, const CommandPart& core, const CommandPart& driver,
                     uint64_t response) {
  const size_t size_bytes = sizeof(ib_uverbs_cmd_hdr) + core.request.size() + driver.request.size();
  Bytes frame = to_bytes(ib_uverbs_cmd_hdr{code, words(size_bytes, 4),
                                           words(core.response_bytes + driver.response_bytes, 4)});
  append(frame, core.request);
  if (core.response_bytes && core.request.size() >= sizeof(response)) {
    std::memcpy(&frame[sizeof(ib_uverbs_cmd_hdr)], &response, sizeof(response));
  }
  return frame;
}

Bytes frame_extended(uint32_t code, const CommandPart& core, const CommandPart& driver,
                     uint64_t response) {
  Bytes frame = to_bytes(
      ib_uverbs_cmd_hdr{code, words(core.request.size(), 8), words(core.response_bytes, 8)});
  append(frame, to_bytes(ib_uverbs_ex_cmd_hdr{
                    core.response_bytes + driver.response_bytes ? response : 0,
                    words(driver.request.size(), 8), words(driver.response_bytes, 8)}));
  append(frame, core.request);
  return frame;
}

ib_uverbs_attr frame_attribute(Program& program, const Attribute& attribute) {
  ib_uverbs_attr framed{.attr_id = attribute.id, .flags = attribute.mandatory};
  framed.len = attribute.output_bytes ? attribute.output_bytes : attribute.input.size();
  if (attribute.output_bytes) {
    framed.data = program.reserve(attribute.output_bytes);
  } else if (attribute.input.size() > sizeof(framed.data)) {
    framed.data = program.place(attribute.input);
  } else {
    framed.data =
        attribute.input.empty() ? attribute.number : from_bytes<uint64_t>(attribute.input);
  }
  return framed;
}

Outcome outcome_of(const sim::CallResult& result) {
  return {.error = result.error, .file = result.new_file ? result.new_file->file : sim::FileId{}};
}

}  // namespace

ib_uverbs_modify_qp to_init(uint32_t qp, uint8_t port) {
  return {.qp_handle = qp,
          .attr_mask = IBV_QP_STATE | IBV_QP_PORT,
          .qp_state = IBV_QPS_INIT,
          .port_num = port};
}

ib_uverbs_modify_qp to_rtr(uint32_t qp, uint8_t port, uint8_t gid_index, const char* peer) {
  ib_uverbs_modify_qp request{
      .dest = {.sgid_index = gid_index, .is_global = 1, .port_num = port},
      .qp_handle = qp,
      .attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
      .rq_psn = 0x7700'0005,
      .qp_state = IBV_QPS_RTR,
      .path_mtu = IBV_MTU_2048};
  std::ranges::copy(ip(peer), request.dest.dgid);
  return request;
}

uint32_t Outcome::handle() const {
  if (error) throw std::system_error(error, std::generic_category(), "the command failed");
  return from_bytes<uint32_t>(core);
}

Uverbs::Uverbs(Program& of, std::string_view node_name)
    : program(of),
      file(of.open(node_name)),
      context(write(IB_USER_VERBS_CMD_GET_CONTEXT,
                    {to_bytes(ib_uverbs_get_context{}), sizeof(ib_uverbs_get_context_resp)},
                    {{}, 2 * sizeof(uapi::ContextResponse)})) {}

Outcome Uverbs::write(uint32_t code, const CommandPart& core, const CommandPart& driver) {
  const uint64_t response = program.reserve(core.response_bytes + driver.response_bytes);
  Bytes frame = code & IB_USER_VERBS_CMD_FLAG_EXTENDED
                    ? frame_extended(code, core, driver, response)
                    : frame_original(code, core, driver, response);
  append(frame, driver.request);
  Outcome outcome = outcome_of(program.write_to(file, frame));
  outcome.core = program.load(response, core.response_bytes);
  outcome.driver = program.load(response + core.response_bytes, driver.response_bytes);
  return outcome;
}

Outcome Uverbs::method(uint16_t object, uint16_t method, const std::vector<Attribute>& attributes) {
  std::vector<ib_uverbs_attr> list;
  list.reserve(attributes.size());
  for (const Attribute& attribute : attributes) list.push_back(frame_attribute(program, attribute));
  const auto list_bytes = std::as_bytes(std::span(list));
  const uint64_t header = program.place(to_bytes(ib_uverbs_ioctl_hdr{
      .length = static_cast<uint16_t>(sizeof(ib_uverbs_ioctl_hdr) + list_bytes.size()),
      .object_id = object,
      .method_id = method,
      .num_attrs = static_cast<uint16_t>(list.size()),
      .driver_id = uapi::kDriverId}));
  const uint64_t first = program.place(list_bytes);

  Outcome outcome = outcome_of(program.ioctl(file, header));
  outcome.core = program.load(first + offsetof(ib_uverbs_attr, data), sizeof(uint64_t));
  for (size_t at = 0; at < list.size(); ++at) {
    if (!attributes[at].output_bytes) continue;
    outcome.outputs[list[at].attr_id] = program.load(list[at].data, list[at].len);
  }
  return outcome;
}

Outcome Uverbs::destroy(uint16_t object, uint32_t handle) {
  std::vector attributes{Attribute::handle(0, handle)};
  if (object == UVERBS_OBJECT_CQ || object == UVERBS_OBJECT_QP || object == UVERBS_OBJECT_WQ) {
    attributes.push_back(Attribute::out(1, sizeof(uint64_t)));
  }
  const bool follows_create =
      attributes.size() > 1 || object == UVERBS_OBJECT_MR || object == UVERBS_OBJECT_DM;
  return method(object, follows_create ? 1 : 0, attributes);
}

Outcome Uverbs::alloc_pd(const CommandPart& driver) {
  return write(IB_USER_VERBS_CMD_ALLOC_PD,
               {to_bytes(ib_uverbs_alloc_pd{}), sizeof(ib_uverbs_alloc_pd_resp)}, driver);
}

Outcome Uverbs::reg_mr(uint32_t pd, uint64_t start, uint64_t length, uint32_t access) {
  return write(IB_USER_VERBS_CMD_REG_MR,
               {to_bytes(ib_uverbs_reg_mr{0, start, length, start, pd, access}),
                sizeof(ib_uverbs_reg_mr_resp)});
}

Outcome Uverbs::create_channel() {
  return write(IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, {to_bytes(ib_uverbs_create_comp_channel{}),
                                                       sizeof(ib_uverbs_create_comp_channel_resp)});
}

Outcome Uverbs::create_cq(uint32_t entries, int channel, const uapi::CqCommand& driver) {
  return write(IB_USER_VERBS_CMD_CREATE_CQ,
               {to_bytes(ib_uverbs_create_cq{0, kUserHandle, entries, 0, channel}),
                sizeof(ib_uverbs_create_cq_resp)},
               {to_bytes(driver), sizeof(uapi::CqResponse)});
}

Outcome Uverbs::create_qp(ibv_qp_type type, uint32_t pd, uint32_t cq, const CommandPart& driver) {
  const ib_uverbs_create_qp request{.user_handle = kUserHandle,
                                    .pd_handle = pd,
                                    .send_cq_handle = cq,
                                    .recv_cq_handle = cq,
                                    .max_send_wr = 8,
                                    .max_send_sge = 1,
                                    .qp_type = static_cast<uint8_t>(type)};
  return write(IB_USER_VERBS_CMD_CREATE_QP, {to_bytes(request), sizeof(ib_uverbs_create_qp_resp)},
               driver);
}

Outcome Uverbs::create_rc_qp() {
  const uint32_t pd = alloc_pd().handle();
  return create_qp(IBV_QPT_RC, pd, create_cq().handle(),
                   {to_bytes(kRcRings), sizeof(uapi::RcQpResponse)});
}

Outcome Uverbs::modify_qp(const ib_uverbs_modify_qp& request) {
  return write(IB_USER_VERBS_CMD_MODIFY_QP, {to_bytes(request)});
}

Outcome Uverbs::create_wq(uint32_t pd, uint32_t cq) {
  return method(UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE,
                {Attribute::handle(UVERBS_ATTR_CREATE_WQ_HANDLE),
                 Attribute::handle(UVERBS_ATTR_CREATE_WQ_PD_HANDLE, pd),
                 Attribute::handle(UVERBS_ATTR_CREATE_WQ_CQ_HANDLE, cq),
                 Attribute::in<uint64_t>(UVERBS_ATTR_CREATE_WQ_TYPE, IBV_WQT_RQ),
                 Attribute::in<uint32_t>(UVERBS_ATTR_CREATE_WQ_MAX_WR, 64),
                 Attribute::in<uint32_t>(UVERBS_ATTR_CREATE_WQ_MAX_SGE, 1),
                 Attribute::out(UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR, sizeof(uint32_t)),
                 Attribute::out(UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE, sizeof(uint32_t)),
                 Attribute::in(UVERBS_ATTR_UHW_IN, uapi::WqCommand{kRing, kRingBytes})});
}

Outcome Uverbs::create_table(uint32_t log_size, const std::vector<uint32_t>& wqs) {
  using Response = ib_uverbs_ex_create_rwq_ind_table_resp;
  Bytes request = to_bytes(std::array{0u, log_size});
  for (const uint32_t wq : wqs) append(request, to_bytes(wq));
  if (wqs.size() % 2) append(request, to_bytes(0u));
  Outcome outcome =
      write(IB_USER_VERBS_CMD_FLAG_EXTENDED | +IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL,
            {request, sizeof(Response)});
  outcome.core = to_bytes(from_bytes<Response>(outcome.core).ind_tbl_handle);
  return outcome;
}

Outcome Uverbs::create_rss_qp(uint32_t pd, uint32_t table, const uapi::RssQpCommand& driver) {
  const ib_uverbs_ex_create_qp request{.pd_handle = pd,
                                       .qp_type = IBV_QPT_RAW_PACKET,
                                       .comp_mask = IB_UVERBS_CREATE_QP_MASK_IND_TABLE,
                                       .rwq_ind_tbl_handle = table};
  return write(IB_USER_VERBS_CMD_FLAG_EXTENDED | +IB_USER_VERBS_EX_CMD_CREATE_QP,
               {to_bytes(request), sizeof(ib_uverbs_ex_create_qp_resp)},
               {to_bytes(driver), sizeof(uapi::RssQpResponse)});
}

}  // namespace mana::test

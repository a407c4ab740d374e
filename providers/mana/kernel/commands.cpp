// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/kernel/commands.h"

#include <pthread.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include <algorithm>
#include <cstring>

#include "providers/mana/kernel/libibverbs.h"
#include "providers/mana/kernel/messages.h"
#include "providers/mana/kernel/method.h"

namespace mana::kernel {
namespace {

namespace proposed = uapi::proposed;

uapi::CqCommand payload_of(const CqRequest& request) {
  return {.buf_addr = reinterpret_cast<uintptr_t>(request.ring),
          .flags = request.rnic ? uapi::CqCommand::kRnicCq : uint16_t{0}};
}

template <class In, class Out>
int send_create_qp(ibv_pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr, const In& in, Out& out,
                   size_t in_bytes = sizeof(In), size_t out_bytes = sizeof(Out)) {
  Command<ib_uverbs_create_qp, In> command{.payload = in};
  Response<ib_uverbs_create_qp_resp, Out> response;
  // Releases 36 and 37 take the padding at the end of the attributes for a comp_mask.
  ibv_qp_init_attr_ex padded{};
  std::memcpy(&padded, &attr, offsetof(ibv_qp_init_attr_ex, comp_mask));
  ibv_pd stand_in{.context = &creating_context(*pd.context), .handle = pd.handle};
  const int error =
      ibv_cmd_create_qp(&stand_in, &qp, &padded, &command, command.bytes_with(in_bytes), &response,
                        response.bytes_with(out_bytes));
  qp.context = pd.context;
  qp.pd = &pd;
  out = response.payload;
  return error;
}

template <class Object>
int destroy_counting_events(Object& object, Method method, uint16_t handle_id, uint16_t count_id) {
  uint32_t delivered = 0;
  const int error =
      method.reference(handle_id, object.handle).output(count_id, delivered).call(*object.context);
  pthread_mutex_lock(&object.mutex);
  object.events_completed -= delivered;
  pthread_mutex_unlock(&object.mutex);
  return destroy_result(error);
}

}  // namespace

int get_context(ibv_context& context, uapi::ContextResponse& out) {
  Command<ib_uverbs_get_context> command;
  Response<ib_uverbs_get_context_resp, uapi::ContextResponse> response;
  driver::VerbsContext* verbs = verbs_context_of(context);
  // Private ABI 57 put an argument between the command and the response.
  const driver::Function<int(driver::VerbsContext*, void*, size_t, void*, size_t)> before_57{
      ibv_cmd_get_context.address};
  const int error = private_abi() < 57
                        ? before_57(verbs, &command, command.kBytes, &response, response.kBytes)
                        : ibv_cmd_get_context(verbs, &command, command.kBytes, nullptr, &response,
                                              response.kBytes);
  out = response.payload;
  return error;
}

int open_event_file(ibv_context& context, int& fd) {
  uint32_t number = 0;
  const int error = Method(UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC)
                        .new_object(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, number)
                        .call(context);
  if (!error) fd = int(number);
  return error;
}

int query_port(ibv_context& context, uint8_t port, ibv_port_attr& attr) {
  driver::PortAttributes whole{};
  const int error = query_port_in_place(context, port, &whole);
  attr = static_cast<ibv_port_attr&>(whole);
  return error;
}

int query_port_in_place(ibv_context& context, uint8_t port, ibv_port_attr* attr) {
  Command<ib_uverbs_query_port> command;
  return ibv_cmd_query_port(&context, port, attr, &command, command.kBytes);
}

int alloc_pd(ibv_context& context, ibv_pd& pd, bool numbered, uint32_t flags,
             uapi::PdResponse& out) {
  Command<ib_uverbs_alloc_pd, uapi::PdCommand> command{.payload = {.comp_mask = flags}};
  Response<ib_uverbs_alloc_pd_resp, uapi::PdResponse> response;
  const size_t command_bytes = command.kBytes - (numbered ? 0 : sizeof command.payload);
  const int error =
      ibv_cmd_alloc_pd(&context, &pd, &command, command_bytes, &response, response.kBytes);
  out = response.payload;
  return error;
}

int reg_mr(ibv_pd& pd, void* address, size_t length, uint64_t iova, int access, driver::Mr& mr) {
  Command<ib_uverbs_reg_mr> command;
  Response<ib_uverbs_reg_mr_resp> response;
  return ibv_cmd_reg_mr(&pd, address, length, iova, access, &mr, &command, command.kBytes,
                        &response, response.kBytes);
}

int alloc_mw(ibv_pd& pd, ibv_mw_type type, ibv_mw& mw) {
  Command<ib_uverbs_alloc_mw> command;
  Response<ib_uverbs_alloc_mw_resp> response;
  return ibv_cmd_alloc_mw(&pd, type, &mw, &command, command.kBytes, &response, response.kBytes);
}

int create_cq(const CqRequest& request, CreatedCq& created) {
  Command<ib_uverbs_create_cq, uapi::CqCommand> command{.payload = payload_of(request)};
  Response<ib_uverbs_create_cq_resp, uapi::CqResponse> response{
      .payload = {.cqid = uapi::CqResponse::kNoId}};
  const int error = ibv_cmd_create_cq(&creating_context(request.context), int(request.entries),
                                      request.channel, int(request.vector), &request.cq, &command,
                                      command.kBytes, &response, response.kBytes);
  request.cq.context = &request.context;
  created = {request.cq.handle, response.payload.cqid};
  return error;
}

int add_cq_ring(const CqRequest& request, CreatedCq& created) {
  const uapi::CqCommand command = payload_of(request);
  const uint64_t event_name = reinterpret_cast<uintptr_t>(&request.cq);
  uapi::CqResponse response{.cqid = uapi::CqResponse::kNoId};
  uint32_t reported_entries = 0;
  Method method(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
  method.new_object(UVERBS_ATTR_CREATE_CQ_HANDLE, created.handle)
      .input(UVERBS_ATTR_CREATE_CQ_CQE, request.entries)
      .input(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, event_name)
      .input(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, request.vector)
      .input(UVERBS_ATTR_UHW_IN, command)
      .output(UVERBS_ATTR_CREATE_CQ_RESP_CQE, reported_entries)
      .output(UVERBS_ATTR_UHW_OUT, response);
  if (request.channel) method.reference(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, request.channel->fd);
  const int error = method.call(request.context);
  created.id = response.cqid;
  return error;
}

int remove_cq_ring(ibv_cq& cq, uint32_t handle) {
  ib_uverbs_destroy_cq_resp delivered{};
  const int error = Method(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY)
                        .reference(UVERBS_ATTR_DESTROY_CQ_HANDLE, handle)
                        .output(UVERBS_ATTR_DESTROY_CQ_RESP, delivered)
                        .call(*cq.context);
  pthread_mutex_lock(&cq.mutex);
  cq.comp_events_completed -= delivered.comp_events_reported;
  cq.async_events_completed -= delivered.async_events_reported;
  pthread_mutex_unlock(&cq.mutex);
  return destroy_result(error);
}

int create_qp(ibv_pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr,
              const uapi::RcQpCommand& command, uapi::RcQpResponse& response) {
  if (command.comp_mask != 0) return send_create_qp(pd, qp, attr, command, response);
  return send_create_qp(pd, qp, attr, command, response, uapi::RcQpCommand::kBaseBytes,
                        uapi::RcQpResponse::kBaseBytes);
}

int create_qp(ibv_pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr,
              const uapi::UcQpCommand& command, uapi::UcQpResponse& response) {
  return send_create_qp(pd, qp, attr, command, response);
}

int create_qp(ibv_pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr,
              const proposed::UdQpCommand& command, proposed::UdQpResponse& response) {
  return send_create_qp(pd, qp, attr, command, response);
}

int create_qp(ibv_pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr,
              const uapi::RawQpCommand& command, uapi::RawQpResponse& response) {
  return send_create_qp(pd, qp, attr, command, response);
}

int create_rss_qp(driver::Qp& qp, ibv_qp_init_attr_ex& attr, const uapi::RssQpCommand& in,
                  uapi::RssQpResponse& out) {
  ExtendedCommand<ib_uverbs_ex_create_qp, uapi::RssQpCommand> command{.payload = in};
  Response<ib_uverbs_ex_create_qp_resp, uapi::RssQpResponse> response;
  const int error =
      ibv_cmd_create_qp_ex2(&creating_context(*attr.pd->context), &qp, &attr, &command,
                            command.kBytes, &response, response.kBytes, nullptr);
  qp.qp_base.context = attr.pd->context;
  out = response.payload;
  return error;
}

int modify_qp(ibv_qp& qp, ibv_qp_attr attr, int mask) {
  Command<ib_uverbs_modify_qp> command;
  return ibv_cmd_modify_qp(&qp, &attr, mask, &command, command.kBytes);
}

int destroy(ibv_qp& qp) {
  return destroy_counting_events(qp, Method(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY),
                                 UVERBS_ATTR_DESTROY_QP_HANDLE, UVERBS_ATTR_DESTROY_QP_RESP);
}

int create_wq(ibv_context& context, ibv_wq& wq, ibv_wq_init_attr& attr, const uapi::WqCommand& in) {
  ExtendedCommand<ib_uverbs_ex_create_wq, uapi::WqCommand> command{.payload = in};
  Response<ib_uverbs_ex_create_wq_resp> response;
  const int error = ibv_cmd_create_wq(&creating_context(context), &attr, &wq, &command,
                                      command.kBytes, &response, response.kBytes);
  wq.context = &context;
  return error;
}

int destroy(ibv_wq& wq) {
  return destroy_counting_events(wq, Method(UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_DESTROY),
                                 UVERBS_ATTR_DESTROY_WQ_HANDLE, UVERBS_ATTR_DESTROY_WQ_RESP);
}

int create_indirection_table(ibv_context& context, ibv_rwq_ind_table& table,
                             ibv_rwq_ind_table_init_attr& attr) {
  Response<ib_uverbs_ex_create_rwq_ind_table_resp> response;
  return ibv_cmd_create_rwq_ind_table(&context, &attr, &table, &response, response.kBytes);
}

int query_proposals(ibv_context& context, proposed::QueryResponse& response) {
  return Method(proposed::kFmrObject, proposed::kQuery)
      .output(proposed::kQueryResponse, response)
      .call(context);
}

int alloc_fmr(ibv_pd& pd, uint32_t max_pages, CreatedFmr& created) {
  return Method(proposed::kFmrObject, proposed::kAlloc)
      .new_object(proposed::kAllocHandle, created.handle)
      .reference(proposed::kAllocPd, pd.handle)
      .input(proposed::kAllocMaxPages, max_pages)
      .output(proposed::kAllocLkey, created.lkey)
      .output(proposed::kAllocRkey, created.rkey)
      .call(*pd.context);
}

int free_fmr(ibv_context& context, uint32_t handle) {
  return destroy_result(Method(proposed::kFmrObject, proposed::kDestroy)
                            .reference(proposed::kDestroyHandle, handle)
                            .call(context));
}

int query_dma_addresses(ibv_mr& mr, std::span<uint64_t> addresses) {
  for (uint64_t first = 0; first < addresses.size(); first += proposed::kMaxPagesPerCall) {
    const size_t count = std::min<size_t>(addresses.size() - first, proposed::kMaxPagesPerCall);
    const int error = Method(proposed::kFmrObject, proposed::kMrPages)
                          .reference(proposed::kMrPagesHandle, mr.handle)
                          .input(proposed::kMrPagesFirst, first)
                          .output_bytes(proposed::kMrPagesAddresses,
                                        std::as_writable_bytes(addresses.subspan(first, count)))
                          .call(*mr.context);
    if (error) return error;
  }
  return 0;
}

int create_ah(ibv_pd& pd, ibv_ah& ah, ibv_ah_attr& attr, proposed::AhResponse& out) {
  Response<ib_uverbs_create_ah_resp, proposed::AhResponse> response;
  const int error = ibv_cmd_create_ah(&pd, &ah, &attr, &response, response.kBytes);
  out = response.payload;
  return error;
}

}  // namespace mana::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Completion queues and their channels.
#include <cstddef>

#include "gdma/cqe.h"
#include "sim/kernel/uverbs/command.h"
#include "uapi/mana_abi.h"

namespace mana::sim::kernel {
namespace {

// Both are accepted, and neither has any effect.
constexpr uint32_t kCqFlags =
    IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;

struct CqArguments {
  uint64_t user_handle;
  uint32_t entries;
  uint32_t vector;
  std::optional<int> channel;
};

bool wants_rnic_cq(const Context& context, const uapi::CqCommand& request) {
  if (context.features.cq_kind_by_device) return context.device.has_rdma;
  const bool flagged = request.flags & uapi::CqCommand::kRnicCq;
  if (flagged && !context.device.has_rdma) refuse(EINVAL, "the Ethernet device has no RNIC CQs");
  return flagged;
}

std::shared_ptr<Cq> make_cq(const Command& command, const CqArguments& arguments) {
  Context& context = command.context();
  command.call.note("entries={}", arguments.entries);
  if (arguments.vector >= Device::kCompletionVectors) {
    refuse(EINVAL, "there is no completion vector {}", arguments.vector);
  }
  auto cq = std::make_shared<Cq>();
  cq->user_handle = arguments.user_handle;
  if (arguments.channel) cq->completions.attach(context.channel(command.call, *arguments.channel));

  const auto request = command.payload.request<uapi::CqCommand>(offsetof(uapi::CqCommand, flags));
  command.payload.check_flags(request.flags, uapi::CqCommand::kRnicCq);
  const bool rnic = wants_rnic_cq(context, request);
  const uint32_t max_entries =
      rnic ? UINT32_MAX / gdma::kCqeBytes : context.adapter.config().limits.max_qp_wr;
  if (arguments.entries == 0 || arguments.entries > max_entries) {
    refuse(EINVAL, "this kind of CQ has 1 to {} entries", max_entries);
  }
  cq->pin = context.pin_ring(command.call, request.buf_addr, arguments.entries * gdma::kCqeBytes);

  if (rnic) {
    const uint32_t id =
        granted(context.adapter.create_cq({context.doorbell_page(), command.call.caller.memory(),
                                           request.buf_addr, arguments.entries}));
    cq->rnic_id = id;
    context.driver.cqs[id] = cq.get();
    cq->firmware = Undo([&context, id] {
      context.driver.cqs.erase(id);
      (void)context.adapter.destroy_cq(id);
    });
    command.call.note("cq={:#x}", id);
  }
  command.payload.respond(uapi::CqResponse{cq->rnic_id.value_or(uapi::CqResponse::kNoId)});
  return cq;
}

template <class Request>
CqArguments cq_arguments_of(const Request& request) {
  CqArguments arguments{request.user_handle, request.cqe, request.comp_vector};
  if (request.comp_channel >= 0) arguments.channel = request.comp_channel;
  return arguments;
}

void create_cq_by_write(const WriteCommand& command) {
  const auto cq = make_cq(command, cq_arguments_of(command.request<ib_uverbs_create_cq>()));
  command.context().add(command.call, cq, [&](uint32_t handle) {
    command.respond(ib_uverbs_create_cq_resp{handle, Cq::kReportedEntries});
  });
}

void create_cq_by_extended_write(const WriteCommand& command) {
  using Response = ib_uverbs_ex_create_cq_resp;
  const auto request = command.request<ib_uverbs_ex_create_cq>();
  if (request.comp_mask || request.reserved) refuse(EINVAL, "reserved fields are set");
  command.context().add(
      command.call, make_cq(command, cq_arguments_of(request)), [&](uint32_t handle) {
        command.respond(Response{.base = {handle, Cq::kReportedEntries},
                                 .response_length = command.response_length<Response>()});
      });
}

void create_cq_by_method(const Method& method) {
  const Attributes& attributes = method.attributes;
  attributes.flags(UVERBS_ATTR_CREATE_CQ_FLAGS, kCqFlags);
  const auto cq = make_cq(method, {attributes.value<uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
                                   attributes.value<uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE),
                                   attributes.value<uint32_t>(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR),
                                   attributes.descriptor(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL)});
  attributes.put(UVERBS_ATTR_CREATE_CQ_RESP_CQE, Cq::kReportedEntries);
  method.context().add(method.call, cq, [&](uint32_t handle) {
    attributes.put_handle(UVERBS_ATTR_CREATE_CQ_HANDLE, handle);
  });
}

// A CQ has no asynchronous events: even an overrun goes unreported.
ib_uverbs_destroy_cq_resp delivered_events(const Cq& cq) {
  return {.comp_events_reported = cq.completions.delivered()};
}

void destroy_cq_by_write(const WriteCommand& command) {
  command.context().destroy<Cq>(command.call, command.request<ib_uverbs_destroy_cq>().cq_handle,
                                [&](const Cq& cq) { command.respond(delivered_events(cq)); });
}

void destroy_cq_by_method(const Method& method) {
  const Attributes& attributes = method.attributes;
  method.context().destroy<Cq>(
      method.call, attributes.handle(UVERBS_ATTR_DESTROY_CQ_HANDLE),
      [&](const Cq& cq) { attributes.put(UVERBS_ATTR_DESTROY_CQ_RESP, delivered_events(cq)); });
}

void create_channel(const WriteCommand& command) {
  Context& context = command.context();
  command.respond(ib_uverbs_create_comp_channel_resp{});  // fail before the file exists
  command.call.new_file = {context.open_channel()->id(), FileKind::kCompletionChannel,
                           command.response.address, sizeof(uint32_t)};
}

constexpr WriteSpec kCqWrites[] = {
    {IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, "create_comp_channel", create_channel,
     sizeof(ib_uverbs_create_comp_channel), sizeof(ib_uverbs_create_comp_channel_resp)},
    {IB_USER_VERBS_CMD_CREATE_CQ, "create_cq", create_cq_by_write, sizeof(ib_uverbs_create_cq),
     sizeof(ib_uverbs_create_cq_resp), DriverPayload::kUsed},
    {extended(IB_USER_VERBS_EX_CMD_CREATE_CQ), "create_cq", create_cq_by_extended_write,
     sizeof(ib_uverbs_ex_create_cq), sizeof(ib_uverbs_ex_create_cq_resp), DriverPayload::kUsed},
    {IB_USER_VERBS_CMD_DESTROY_CQ, "destroy_cq", destroy_cq_by_write, sizeof(ib_uverbs_destroy_cq),
     sizeof(ib_uverbs_destroy_cq_resp)},
};

constexpr MethodSpec kCqMethods[] = {
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, "create_cq", create_cq_by_method,
     UVERBS_ATTR_CREATE_CQ_EVENT_FD, DriverPayload::kUsed},
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, "destroy_cq", destroy_cq_by_method,
     UVERBS_ATTR_DESTROY_CQ_RESP},
};

}  // namespace

const CommandTable kCqCommands{kCqWrites, kCqMethods};

}  // namespace mana::sim::kernel

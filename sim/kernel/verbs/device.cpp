// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Contexts, and what can be asked about the device, its ports and their GIDs.
#include <infiniband/verbs.h>

#include <climits>
#include <cstddef>
#include <cstring>

#include "sim/kernel/uverbs/command.h"
#include "uapi/mana_abi.h"

namespace mana::sim::kernel {
namespace {

// The file gets it only once the whole response has been written.
std::unique_ptr<Context> make_context(const Command& command) {
  UverbsFile& file = command.file;
  if (file.context) refuse(EINVAL, "the file has a context already");
  auto context =
      std::make_unique<Context>(file.driver, file.device, file.id(), command.call.caller.pid());
  if (context->features.pd_numbers) {
    using Response = uapi::ContextResponse;
    Response response{Response::kPdNumbers};
    if (context->features.rc_extensions) response.comp_mask |= Response::kRcExtensions;
    if (context->adapter.config().features.extended_wqes) {
      response.comp_mask |= Response::kSqWithoutRollback;
    }
    command.payload.respond(response);
  }
  command.call.note("device={} doorbell_page={}", file.device.name, context->doorbell_page());
  return context;
}

void get_context_by_write(const WriteCommand& command) {
  auto context = make_context(command);
  command.respond(ib_uverbs_get_context_resp{.num_comp_vectors = Device::kCompletionVectors});
  command.call.new_file = {context->open_async_file()->id(), FileKind::kAsyncEvents,
                           command.response.address, sizeof(uint32_t)};
  command.file.context = std::move(context);
}

void get_context_by_method(const Method& method) {
  constexpr uint64_t kRobustPayloads = 1 << 1;
  auto context = make_context(method);
  const Attributes& attributes = method.attributes;
  if (attributes.has(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS)) {
    attributes.put(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, Device::kCompletionVectors);
  }
  if (attributes.has(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT)) {
    const uint64_t support = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS |
                             (context->features.robust_payloads ? kRobustPayloads : 0);
    attributes.put(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, support);
  }
  method.file.context = std::move(context);
}

void query_context(const Method& /*method*/) {
  refuse(EOPNOTSUPP, "mana_ib cannot describe a context to another process");
}

void alloc_async_file(const Method& method) {
  const uint64_t address =
      method.attributes.handle_address(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE);
  method.call.new_file = {method.context().open_async_file()->id(), FileKind::kAsyncEvents, address,
                          sizeof(uint64_t)};
}

ib_uverbs_query_device_resp device_attributes(const Context& context) {
  const Limits& limits = context.adapter.config().limits;
  const Device& device = context.device;
  // The kernel's own RC QPs need a slot of each send WQE for themselves.
  const uint32_t send_sges = limits.max_send_sge - (context.features.kernel_rc && device.has_rdma);
  const uint32_t reads = device.has_rdma ? limits.max_rd_atomic : 0;
  return {.node_guid = device.guid,
          .max_mr_size = UINT64_MAX,
          .page_size_cap = kPageSizes,
          .vendor_id = device.vendor_id,
          .vendor_part_id = device.part_id,
          .max_qp = limits.max_qp,
          .max_qp_wr = limits.max_qp_wr,
          .device_cap_flags = device.capability_flags,
          .max_sge = std::min(send_sges, limits.max_recv_sge),
          .max_sge_rd = limits.max_recv_sge,
          .max_cq = limits.max_cq,
          .max_cqe = limits.max_qp_wr,
          .max_mr = limits.max_mr,
          .max_pd = limits.max_pd,
          .max_qp_rd_atom = reads,
          .max_res_rd_atom = reads * limits.max_qp,
          .max_qp_init_rd_atom = reads,
          .max_ah = INT_MAX,
          .max_pkeys = 1,
          .local_ca_ack_delay = 16,
          .phys_port_cnt = static_cast<uint8_t>(limits.ports)};
}

void query_device(const WriteCommand& command) {
  command.respond(device_attributes(command.context()));
}

void query_device_extended(const WriteCommand& command) {
  using Response = ib_uverbs_ex_query_device_resp;
  const auto request = command.request<ib_uverbs_ex_query_device>();
  if (request.comp_mask || request.reserved) refuse(EINVAL, "reserved fields are set");
  const Context& context = command.context();
  Response response{.base = device_attributes(context),
                    .response_length = command.response_length<Response>(),
                    .device_cap_flags_ex = context.device.capability_flags};
  if (!context.device.has_rdma) response.raw_packet_caps = IB_UVERBS_RAW_PACKET_CAP_IP_CSUM;
  command.respond(response);
}

ib_uverbs_query_port_resp port_attributes(const Context& context, uint64_t number) {
  constexpr uint8_t kWidth4x = 2;
  constexpr uint8_t kSpeedEdr = 32;
  const Port& port = context.network.port(number);
  ib_uverbs_query_port_resp response{.pkey_tbl_len = 1,
                                     .state = port.state(),
                                     .max_mtu = Port::kMaxMtu,
                                     .active_mtu = Port::kActiveMtu,
                                     .phys_state = port.physical_state(),
                                     .link_layer = IBV_LINK_LAYER_ETHERNET};
  if (context.device.has_rdma || !context.features.speed_is_rdma_only) {
    response.active_width = kWidth4x;
    response.active_speed = kSpeedEdr;
  }
  if (!context.device.has_rdma) return response;
  response.gid_tbl_len = Port::kGidSlots;
  response.flags = IB_UVERBS_QPF_GRH_REQUIRED;
  if (context.features.max_message_size) response.max_msg_sz = 16 << 20;
  if (context.features.port_capabilities) {
    response.port_cap_flags = IB_UVERBS_PCF_IP_BASED_GIDS | IB_UVERBS_PCF_CM_SUP;
  }
  return response;
}

void query_port_by_write(const WriteCommand& command) {
  command.respond(
      port_attributes(command.context(), command.request<ib_uverbs_query_port>().port_num));
}

void query_port_by_method(const Method& method) {
  const auto number = method.attributes.value<uint64_t>(UVERBS_ATTR_QUERY_PORT_PORT_NUM);
  method.attributes.put(UVERBS_ATTR_QUERY_PORT_RESP, port_attributes(method.context(), number));
}

ib_uverbs_gid_entry gid_entry(const Port& port, uint32_t index, const GidEntry& gid) {
  ib_uverbs_gid_entry entry{.gid_index = index,
                            .port_num = port.number,
                            .gid_type = IB_UVERBS_GID_TYPE_ROCE_V2,
                            .netdev_ifindex = gid.net_device.index};
  std::memcpy(entry.gid, gid.address.data(), sizeof(entry.gid));
  return entry;
}

void query_gid_entry(const Method& method) {
  const Context& context = method.context();
  const Attributes& attributes = method.attributes;
  attributes.flags(UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, 0);
  const Port& port =
      context.network.port(attributes.value<uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_PORT));
  const auto index = attributes.value<uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
  if (!context.device.has_rdma || index >= Port::kGidSlots) refuse(EINVAL, "no GID slot {}", index);
  const std::optional<GidEntry>& gid = port.gids[index];
  if (!gid) refuse(ENODATA, "GID slot {} is empty", index);
  attributes.put(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, gid_entry(port, index, *gid));
}

void query_gid_table(const Method& method) {
  const Context& context = method.context();
  const Attributes& attributes = method.attributes;
  attributes.flags(UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, 0);
  const auto entry_bytes = attributes.value<uint64_t>(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE);
  const size_t room_bytes = attributes.output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES).size_bytes;
  if (!entry_bytes || !room_bytes || room_bytes % entry_bytes) {
    refuse(EINVAL, "{} bytes are no array of {}-byte entries", room_bytes, entry_bytes);
  }

  std::vector<std::byte> table;
  for (const Port& port : context.network.ports()) {
    for (uint32_t index = 0; context.device.has_rdma && index < Port::kGidSlots; ++index) {
      const std::optional<GidEntry>& gid = port.gids[index];
      if (!gid) continue;
      const size_t end = table.size() + entry_bytes;
      if (end > room_bytes) refuse(EINVAL, "the GIDs do not fit {} bytes", room_bytes);
      const ib_uverbs_gid_entry entry = gid_entry(port, index, *gid);
      std::ranges::copy(bytes_of(entry), std::back_inserter(table));
      table.resize(end);
    }
  }
  attributes.put_bytes(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, table);
  attributes.put(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES,
                 uint64_t{table.size() / entry_bytes});
}

constexpr WriteSpec kDeviceWrites[] = {
    {IB_USER_VERBS_CMD_GET_CONTEXT, "get_context", get_context_by_write,
     sizeof(ib_uverbs_get_context), sizeof(ib_uverbs_get_context_resp)},
    {IB_USER_VERBS_CMD_QUERY_DEVICE, "query_device", query_device, sizeof(ib_uverbs_query_device),
     sizeof(ib_uverbs_query_device_resp)},
    {extended(IB_USER_VERBS_EX_CMD_QUERY_DEVICE), "query_device", query_device_extended,
     sizeof(ib_uverbs_ex_query_device), offsetof(ib_uverbs_ex_query_device_resp, odp_caps)},
    {IB_USER_VERBS_CMD_QUERY_PORT, "query_port", query_port_by_write, sizeof(ib_uverbs_query_port),
     sizeof(ib_uverbs_query_port_resp)},
};

constexpr MethodSpec kDeviceMethods[] = {
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, "get_context", get_context_by_method,
     UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, DriverPayload::kIgnored},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, "query_context", query_context,
     UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT, DriverPayload::kIgnored},
    {UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, "alloc_async_file",
     alloc_async_file, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT, "query_port", query_port_by_method,
     UVERBS_ATTR_QUERY_PORT_RESP},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, "query_gid", query_gid_entry,
     UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, "query_gid_table", query_gid_table,
     UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES},
};

}  // namespace

const CommandTable kDeviceCommands{kDeviceWrites, kDeviceMethods};

}  // namespace mana::sim::kernel

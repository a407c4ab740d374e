// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Address vectors, and the address handles of the PROPOSED profile.
#include "sim/kernel/verbs/address.h"

#include "sim/kernel/uverbs/command.h"
#include "uapi/mana_proposed.h"

namespace mana::sim::kernel {

Route resolve_route(const Context& context, const ib_uverbs_ah_attr& vector) {
  const Port& port = context.network.port(vector.port_num);
  const uint8_t index = vector.grh.sgid_index;
  if (!vector.is_global) refuse(EINVAL, "RoCE needs a global route");
  if (!context.device.has_rdma || index >= Port::kGidSlots) refuse(EINVAL, "no GID slot {}", index);
  const std::optional<GidEntry>& source = port.gids[index];
  if (!source) refuse(ENODATA, "GID slot {} is empty", index);

  const IpAddress destination = std::to_array(vector.grh.dgid);
  if (destination == IpAddress{} || is_ipv4(destination) != is_ipv4(source->address)) {
    refuse(EINVAL, "{} cannot be reached from {}", to_text(destination), to_text(source->address));
  }
  const auto neighbour = context.network.locate(destination);
  if (!neighbour) refuse(ETIMEDOUT, "no neighbour answers for {}", to_text(destination));
  return {.source_gid = source->address,
          .dest_gid = destination,
          .source_mac = port.mac,
          .dest_mac = neighbour->port->mac,
          .hop_limit = Port::kHopLimit,
          .dscp = static_cast<uint8_t>(vector.grh.traffic_class >> 2)};
}

namespace {

void create_ah(const WriteCommand& command) {
  Context& context = command.context();
  const auto request = command.request<ib_uverbs_create_ah>();
  const unsigned port = request.attr.port_num;
  if (!context.network.has_port(port)) refuse(EINVAL, "there is no port {}", port);
  auto ah = std::make_shared<Ah>();
  ah->pd = context.get<Pd>(request.pd_handle);
  const Route route = resolve_route(context, request.attr);
  command.call.note("to={}", to_text(route.dest_gid));

  uapi::proposed::AhResponse response{};
  std::ranges::copy(route.dest_mac, response.dest_mac);
  command.payload.respond(response);
  context.add(command.call, ah,
              [&](uint32_t handle) { command.respond(ib_uverbs_create_ah_resp{handle}); });
}

constexpr WriteSpec kAddressWrites[] = {
    {IB_USER_VERBS_CMD_CREATE_AH, "create_ah", create_ah, sizeof(ib_uverbs_create_ah),
     sizeof(ib_uverbs_create_ah_resp), DriverPayload::kIgnored, &KernelFeatures::proposals},
    {IB_USER_VERBS_CMD_DESTROY_AH, "destroy_ah", destroy_by_write<Ah>, sizeof(ib_uverbs_destroy_ah),
     0, DriverPayload::kIgnored, &KernelFeatures::proposals},
};

constexpr MethodSpec kAddressMethods[] = {
    {UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY, "destroy_ah", destroy_by_method<Ah>,
     UVERBS_ATTR_DESTROY_AH_HANDLE, DriverPayload::kNone, &KernelFeatures::proposals},
};

}  // namespace

const CommandTable kAddressCommands{kAddressWrites, kAddressMethods};

}  // namespace mana::sim::kernel

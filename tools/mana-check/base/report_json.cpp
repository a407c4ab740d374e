// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tools/mana-check/base/report.h"

namespace mana::check {
namespace {

using Json = nlohmann::json;

template <class T, class Describe>
Json list_of(const std::vector<T>& items, Describe describe) {
  Json list = Json::array();
  for (const T& item : items) describe(list.emplace_back(), item);
  return list;
}

void describe_gid(Json& json, const Gid& gid) {
  json["index"] = gid.index;
  json["address"] = address_text(gid.value);
}

void describe_port(Json& json, const Port& port) {
  json["number"] = port.number;
  json["state"] = ibv_port_state_str(port.attributes.state);
  json["mtu_bytes"] = 128 << port.attributes.active_mtu;
  json["max_message_bytes"] = port.attributes.max_msg_sz;
  json["gids"] = list_of(port.gids, describe_gid);
}

void describe_device(Json& json, const Device& device) {
  json["name"] = device.name;
  json["provider"] = device.provider;
  json["provider_is_libmana"] = (device.abilities & kLibmana) != 0;
  json["rdma"] = device.has_rdma();
  json["abilities"] = names_of_abilities(device.abilities & ~kLibmana);
  if (device.has_rdma()) json["wqe_format"] = device.uses_extended_wqes ? "extended" : "legacy";
  json["part_id"] = device.attributes.vendor_part_id;
  json["capability_flags"] = device.attributes.device_cap_flags;
  json["max_qp"] = device.attributes.max_qp;
  json["max_qp_wr"] = device.attributes.max_qp_wr;
  json["max_sge"] = device.attributes.max_sge;
  json["max_qp_rd_atom"] = device.attributes.max_qp_rd_atom;
  json["ports"] = list_of(device.ports, describe_port);
}

void describe_problem(Json& json, const Problem& problem) {
  json["name"] = problem.name;
  json["severity"] = problem.is_warning ? "warning" : "error";
  json["description"] = problem.description;
  json["cure"] = problem.cure;
}

void describe_result(Json& json, const Result& result) {
  constexpr const char* kWords[] = {"passed", "skipped", "failed"};
  json["name"] = result.name;
  json["claim"] = result.claim;
  json["verdict"] = kWords[static_cast<int>(result.verdict)];
  json["detail"] = result.detail;
}

void describe_host(Json& json, const Host& host) {
  json["kernel"] = host.kernel;
  json["architecture"] = host.architecture;
  json["page_bytes"] = host.page_bytes;
  json["libibverbs"] = host.libibverbs;
  json["locked_bytes_limit"] = host.locked_bytes_limit ? Json(*host.locked_bytes_limit) : Json();
}

void describe_route(Json& json, const std::optional<Route>& route) {
  if (!route) return;
  json["device"] = route->device;
  json["port"] = route->port;
  json["gid_index"] = route->source.index;
  json["source"] = address_text(route->source.value);
  json["destination"] = address_text(route->destination);
}

}  // namespace

void print_json(const Report& report) {
  Json json;
  json["version"] = MANA_VERSION;
  json["good"] = report.is_good();
  describe_host(json["host"], report.host);
  json["devices"] = list_of(report.devices, describe_device);
  json["problems"] = list_of(report.problems, describe_problem);
  describe_route(json["route"], report.route);
  json["checks"] = list_of(report.results, describe_result);
  // Paths and names need not be UTF-8.
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace mana::check

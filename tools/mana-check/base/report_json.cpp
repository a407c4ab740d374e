// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <fmt/format.h>

#include <algorithm>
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

// Each field goes under its name, which libibverbs and the kernel share. GUIDs are left out: they
// only identify the machine.
#define MANA_FIELD(name) json[#name] = from.name

void describe_port_attributes(Json& json, const auto& from) {
  MANA_FIELD(state);
  MANA_FIELD(max_mtu);
  MANA_FIELD(active_mtu);
  MANA_FIELD(gid_tbl_len);
  MANA_FIELD(port_cap_flags);
  MANA_FIELD(flags);
  MANA_FIELD(max_msg_sz);
  MANA_FIELD(pkey_tbl_len);
  MANA_FIELD(max_vl_num);
  MANA_FIELD(subnet_timeout);
  MANA_FIELD(active_width);
  MANA_FIELD(active_speed);
  MANA_FIELD(phys_state);
  MANA_FIELD(link_layer);
}

void describe_device_attributes(Json& json, const auto& from) {
  MANA_FIELD(vendor_id);
  MANA_FIELD(vendor_part_id);
  MANA_FIELD(hw_ver);
  MANA_FIELD(device_cap_flags);
  MANA_FIELD(page_size_cap);
  MANA_FIELD(atomic_cap);
  MANA_FIELD(local_ca_ack_delay);
  MANA_FIELD(phys_port_cnt);
  MANA_FIELD(max_mr_size);
  MANA_FIELD(max_qp);
  MANA_FIELD(max_qp_wr);
  MANA_FIELD(max_sge);
  MANA_FIELD(max_sge_rd);
  MANA_FIELD(max_cq);
  MANA_FIELD(max_cqe);
  MANA_FIELD(max_mr);
  MANA_FIELD(max_pd);
  MANA_FIELD(max_qp_rd_atom);
  MANA_FIELD(max_res_rd_atom);
  MANA_FIELD(max_qp_init_rd_atom);
  MANA_FIELD(max_ee);
  MANA_FIELD(max_ee_rd_atom);
  MANA_FIELD(max_ee_init_rd_atom);
  MANA_FIELD(max_rdd);
  MANA_FIELD(max_mw);
  MANA_FIELD(max_raw_ipv6_qp);
  MANA_FIELD(max_raw_ethy_qp);
  MANA_FIELD(max_mcast_grp);
  MANA_FIELD(max_mcast_qp_attach);
  MANA_FIELD(max_total_mcast_qp_attach);
  MANA_FIELD(max_ah);
  MANA_FIELD(max_fmr);
  MANA_FIELD(max_map_per_fmr);
  MANA_FIELD(max_srq);
  MANA_FIELD(max_srq_wr);
  MANA_FIELD(max_srq_sge);
  MANA_FIELD(max_pkeys);
}

void describe_extended_attributes(Json& json, const ibv_device_attr_ex& from) {
  MANA_FIELD(device_cap_flags_ex);
  MANA_FIELD(raw_packet_caps);
  MANA_FIELD(max_dm_size);
  MANA_FIELD(max_wq_type_rq);
  MANA_FIELD(completion_timestamp_mask);
  MANA_FIELD(hca_core_clock);
  MANA_FIELD(odp_caps.general_caps);
  MANA_FIELD(tso_caps.max_tso);
  MANA_FIELD(rss_caps.supported_qpts);
  MANA_FIELD(rss_caps.max_rwq_indirection_tables);
  MANA_FIELD(rss_caps.max_rwq_indirection_table_size);
  MANA_FIELD(rss_caps.rx_hash_fields_mask);
  MANA_FIELD(rss_caps.rx_hash_function);
  MANA_FIELD(packet_pacing_caps.qp_rate_limit_max);
  MANA_FIELD(tm_caps.max_num_tags);
  MANA_FIELD(cq_mod_caps.max_cq_count);
  MANA_FIELD(cq_mod_caps.max_cq_period);
}

#undef MANA_FIELD

void describe_gid(Json& json, const Gid& gid) {
  json["index"] = gid.index;
  json["address"] = address_text(gid.value);
}

void describe_port(Json& json, const Port& port) {
  json["number"] = port.number;
  json["state"] = ibv_port_state_str(port.attributes.state);
  json["mtu_bytes"] = 128 << port.attributes.active_mtu;
  json["max_message_bytes"] = port.attributes.max_msg_sz;
  describe_port_attributes(json["attributes"], port.attributes);
  json["attributes"]["port_cap_flags2"] = port.attributes.port_cap_flags2;
  if (port.kernel_attributes)
    describe_port_attributes(json["kernel_attributes"], *port.kernel_attributes);
  json["gids"] = list_of(port.gids, describe_gid);
}

void describe_device(Json& json, const Device& device) {
  json["name"] = device.name;
  json["provider"] = device.provider;
  json["provider_is_libmana"] = (device.abilities & kLibmana) != 0;
  json["rdma"] = device.has_rdma();
  json["abilities"] = names_of_abilities(device.abilities & ~kLibmana);
  if (device.has_rdma()) json["wqe_format"] = device.uses_extended_wqes ? "extended" : "legacy";
  json["part_id"] = device.limits().vendor_part_id;
  json["capability_flags"] = device.limits().device_cap_flags;
  json["max_qp"] = device.limits().max_qp;
  json["max_qp_wr"] = device.limits().max_qp_wr;
  json["max_sge"] = device.limits().max_sge;
  json["max_qp_rd_atom"] = device.limits().max_qp_rd_atom;
  json["completion_vectors"] = device.completion_vectors;
  describe_device_attributes(json["attributes"], device.limits());
  describe_extended_attributes(json["attributes"], device.attributes);
  if (device.kernel_attributes) {
    describe_device_attributes(json["kernel_attributes"], *device.kernel_attributes);
    json["kernel_attributes"]["fw_ver"] = device.kernel_attributes->fw_ver;
  }
  json["ports"] = list_of(device.ports, describe_port);
}

void describe_problem(Json& json, const Problem& problem) {
  json["name"] = problem.name;
  json["severity"] = problem.is_warning ? "warning" : "error";
  json["description"] = problem.description;
  json["cure"] = problem.cure;
}

// The numbers may have come from the peer. libibverbs calls those that it lacks "unknown", and 31
// is the highest that either enumeration can hold.
Json describe_sightings(const Sightings& seen) {
  constexpr unsigned kHighest = 31;
  Json json = Json::object();
  for (const Sightings::Error& error : seen.errors) {
    if (error.status == IBV_WC_SUCCESS) continue;
    const auto status = static_cast<ibv_wc_status>(std::min<unsigned>(error.status, kHighest));
    json["errors"].push_back({{"queue", error.is_receive ? "receive" : "send"},
                              {"status", ibv_wc_status_str(status)},
                              {"vendor_code", fmt::format("{:#x}", error.vendor_code)}});
  }
  for (unsigned type = 0; type <= kHighest; ++type) {
    if (!(seen.events >> type & 1)) continue;
    json["events"].push_back(ibv_event_type_str(static_cast<ibv_event_type>(type)));
  }
  if (seen.cq_ring_entries_tried) {
    json["largest_cq_ring"] = {{"tried", seen.cq_ring_entries_tried},
                               {"taken", seen.cq_ring_entries_taken}};
  }
  return json;
}

void describe_result(Json& json, const Result& result) {
  constexpr const char* kWords[] = {"passed", "skipped", "failed"};
  json["name"] = result.name;
  json["claim"] = result.claim;
  json["verdict"] = kWords[static_cast<int>(result.verdict)];
  json["detail"] = result.detail;
  json["seen"] = describe_sightings(result.own);
  json["seen_by_other_side"] = describe_sightings(result.other);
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

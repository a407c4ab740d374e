// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the devices say about themselves, through libibverbs and in sysfs.
#include <filesystem>
#include <fstream>
#include <set>
#include <span>
#include <string>

#include "tests/guest/probe/probe.h"

namespace mana::test {
namespace {

namespace fs = std::filesystem;

void show_device(const std::string& name, const Device& device) {
  ibv_device_attr_ex all{};
  check(ibv_query_device_ex(device.context(), nullptr, &all), "ibv_query_device_ex");
  SHOW_FIELD(name, all, device_cap_flags_ex);
  SHOW_FIELD(name, all, raw_packet_caps);
  SHOW_FIELD(name, all, max_dm_size);
  SHOW_FIELD(name, all, max_wq_type_rq);
  SHOW_FIELD(name, all, rss_caps.max_rwq_indirection_tables);
  SHOW_FIELD(name, all, odp_caps.general_caps);

  const ibv_device_attr& attr = all.orig_attr;
  show(name + " has a GUID", attr.node_guid != 0);
  show(name + " has a system GUID", attr.sys_image_guid != 0);
  show(name + " fw_ver", attr.fw_ver);
  using Attr = ibv_device_attr;
#define LIMIT(field) std::pair(#field, &Attr::field)
  for (const auto& [limit, field] :
       {LIMIT(max_qp), LIMIT(max_qp_wr), LIMIT(max_sge), LIMIT(max_sge_rd), LIMIT(max_cq),
        LIMIT(max_cqe), LIMIT(max_mr), LIMIT(max_pd), LIMIT(max_qp_rd_atom), LIMIT(max_res_rd_atom),
        LIMIT(max_qp_init_rd_atom), LIMIT(max_mw), LIMIT(max_mcast_grp), LIMIT(max_ah),
        LIMIT(max_srq)}) {
    show(name + ' ' + limit, attr.*field);
  }
#undef LIMIT
  SHOW_FIELD(name, attr, max_mr_size);
  SHOW_FIELD(name, attr, page_size_cap);
  SHOW_FIELD(name, attr, vendor_id);
  SHOW_FIELD(name, attr, vendor_part_id);
  SHOW_FIELD(name, attr, hw_ver);
  SHOW_FIELD(name, attr, atomic_cap);
  SHOW_FIELD(name, attr, max_pkeys);
  SHOW_FIELD(name, attr, local_ca_ack_delay);
}

void show_port(const std::string& name, const Device& device) {
  ibv_context* context = device.context();
  const ibv_port_attr port = device.port_attributes();
  SHOW_FIELD(name, port, state);
  SHOW_FIELD(name, port, phys_state);
  SHOW_FIELD(name, port, max_mtu);
  SHOW_FIELD(name, port, active_mtu);
  SHOW_FIELD(name, port, gid_tbl_len);
  SHOW_FIELD(name, port, pkey_tbl_len);
  SHOW_FIELD(name, port, port_cap_flags);
  SHOW_FIELD(name, port, max_msg_sz);
  SHOW_FIELD(name, port, lid);
  SHOW_FIELD(name, port, max_vl_num);
  SHOW_FIELD(name, port, active_width);
  SHOW_FIELD(name, port, active_speed);
  SHOW_FIELD(name, port, link_layer);
  SHOW_FIELD(name, port, flags);

  ibv_port_attr unused{};
  ibv_gid_entry entry{};
  for (const uint8_t number : {0, 9}) {
    show_error(fmt::format("{} query port {}", name, number),
               ibv_query_port(context, number, &unused));
  }
  for (const uint32_t index : {15, 16}) {
    show_error(fmt::format("{} query GID {}", name, index),
               ibv_query_gid_ex(context, 1, index, &entry, 0));
  }
  show(name + " GID table into one entry", ibv_query_gid_table(context, &entry, 1, 0));
  for (const int index : {0, 1}) {
    __be16 pkey = 0;
    const int result = ibv_query_pkey(context, 1, index, &pkey);
    show(fmt::format("{} P_Key {}", name, index), fmt::format("{} {:#x}", result, pkey));
  }
}

// Shows each readable file of the folder. `with_values` is for those that no traffic changes.
void show_folder(const fs::path& folder, bool with_values = true) {
  const std::set<fs::path> kParticular{"node_guid", "sys_image_guid"};
  if (!exists(folder)) return show(folder.native(), "absent");
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    std::string line;
    if (file.filename() == "lifespan") continue;  // The model caches no counters.
    if (!is_regular_file(file) || !std::getline(std::ifstream(file), line)) continue;
    show(file.native(), with_values && !kParticular.contains(file.filename()) ? line : "present");
  }
}

void show_file(const std::string& what, const fs::path& file) {
  std::string line;
  show(what, std::getline(std::ifstream(file), line) ? line : "unreadable");
}

void show_sysfs(const ibv_device& device) {
  const fs::path folder = fs::path("/sys/class/infiniband") / device.name;
  show_folder(folder);
  show_folder(folder / "hw_counters", false);
  show_folder(folder / "ports/1");
  show_folder(folder / "ports/1/pkeys");
  show_folder(folder / "ports/1/hw_counters", false);
  const fs::path node = fs::path("/sys/class/infiniband_verbs") / device.dev_name;
  for (const fs::path& file :
       {node / "abi_version", node / "ibdev", node / "dev", folder / "device/vendor",
        folder / "device/device", folder / "device/class", folder / "ports/1/gids/15",
        folder / "ports/1/gid_attrs/types/15"}) {
    show_file(file, file);
  }
}

}  // namespace

void probe_attributes(const Home& home) {
  int count = 0;
  ibv_device** list = checked(ibv_get_device_list(&count), "ibv_get_device_list");
  std::string order;
  for (const ibv_device* listed : std::span(list, count)) {
    const std::string name = listed->name;
    order += name + ' ';
    const Device device(name.c_str());
    show(name + " node", listed->dev_name);
    show(name + " node type", +listed->node_type);
    show_device(name, device);
    show_port(name + " port", device);
    show_sysfs(*listed);
  }
  ibv_free_device_list(list);
  show("order of the devices", order);

  const Device device;
  ibv_gid_entry entry{};
  check(ibv_query_gid_ex(device.context(), 1, home.gid_index, &entry, 0), "ibv_query_gid_ex");
  SHOW_FIELD("GID", entry, gid_type);
  show("RDMA ports", +device.attributes().phys_port_cnt);
  const fs::path port = "/sys/class/infiniband/mana_0/ports/1";
  for (const char* folder : {"gids", "gid_attrs/types"})
    show_file(folder, port / folder / std::to_string(home.gid_index));
  for (const char* file :
       {"/sys/class/infiniband_verbs/abi_version", "/sys/class/misc/rdma_cm/abi_version"}) {
    show_file(file, file);
  }
}

}  // namespace mana::test

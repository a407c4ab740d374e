// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/discovery/sysfs.h"

#include <fmt/ranges.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_cm.h>

#include "sim/kernel/discovery/counters.h"
#include "uapi/mana_abi.h"

namespace mana::sim::kernel {
namespace {

constexpr uint16_t kVendor = uapi::kPciVendor;
constexpr uint16_t kDevice = uapi::kPciVirtualFunction;
constexpr std::string_view kPciSlot = "7870:00:00.0";
constexpr std::string_view kPciFunction = "devices/pci7870:00/7870:00:00.0";

// mana_ib's counters of congestion, which the model never meets.
constexpr std::array kIdleDeviceCounters{"sent_cnps",           "received_ecns",
                                         "received_cnp_count",  "qp_congested_events",
                                         "qp_recovered_events", "rate_inc_events"};

class Directory {
 public:
  Directory(std::vector<SysfsEntry>& entries, std::string_view path)
      : entries_(entries), path_(path) {}

  Directory operator/(std::string_view name) const { return {entries_, path_of(name)}; }

  void file(std::string_view name, const std::string& line) const {
    entries_.push_back({SysfsEntry::Kind::kFile, path_of(name), line + '\n'});
  }
  void file(std::string_view name, int64_t number) const { file(name, std::to_string(number)); }
  void counter(std::string_view name, uint64_t value) const {
    entries_.push_back({SysfsEntry::Kind::kCounter, path_of(name), std::to_string(value) + '\n'});
  }
  void binary(std::string_view name, std::span<const std::byte> bytes) const {
    entries_.push_back({SysfsEntry::Kind::kFile,
                        path_of(name),
                        {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
  }
  void unreadable(std::string_view name) const {
    entries_.push_back({SysfsEntry::Kind::kUnreadable, path_of(name)});
  }
  void link(std::string_view name, const Directory& target) const {
    std::string way;
    for (auto depth = std::ranges::count(path_, '/'); depth >= 0; --depth) way += "../";
    entries_.push_back({SysfsEntry::Kind::kLink, path_of(name), way + target.path_});
  }

 private:
  std::string path_of(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

  std::vector<SysfsEntry>& entries_;
  std::string path_;
};

// Such as "fe80:0000" for groups of two bytes.
std::string hex_groups(std::span<const std::byte> bytes, size_t group_bytes) {
  std::string text;
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (at && at % group_bytes == 0) text += ':';
    text += fmt::format("{:02x}", static_cast<unsigned>(bytes[at]));
  }
  return text;
}

// What hwloc, lspci and DPDK read of every function that they find on the bus.
void describe_pci_header(const Directory& function) {
  constexpr uint32_t kEthernetClass = 0x02'0000;
  std::array<uint32_t, 16> header{};
  header[0] = kVendor | uint32_t{kDevice} << 16;
  header[2] = kEthernetClass << 8;
  header[11] = kVendor;  // of the subsystem
  function.binary("config", bytes_of(header));
  function.file("vendor", fmt::format("{:#06x}", kVendor));
  function.file("device", fmt::format("{:#06x}", kDevice));
  function.file("subsystem_vendor", fmt::format("{:#06x}", kVendor));
  function.file("subsystem_device", "0x0000");
  function.file("class", fmt::format("{:#08x}", kEthernetClass));
  function.file("revision", "0x00");
  function.file("irq", 0);
  // Six BARs and the ROM, none of which a program could map here.
  const std::vector unassigned(7, fmt::format("{0:#018x} {0:#018x} {0:#018x}", 0));
  function.file("resource", fmt::format("{}", fmt::join(unassigned, "\n")));
}

void describe_function(const Machine& machine, const Directory& function) {
  const std::string alias =
      fmt::format("pci:v{:08X}d{:08X}sv{:08X}sd00000000bc02sc00i00", kVendor, kDevice, kVendor);
  describe_pci_header(function);
  function.file("numa_node", -1);
  function.file("modalias", alias);
  function.file("uevent", fmt::format("DRIVER=mana\nPCI_CLASS=20000\nPCI_ID={:04X}:{:04X}\n"
                                      "PCI_SLOT_NAME={}\nMODALIAS={}",
                                      kVendor, kDevice, kPciSlot, alias));
  // These must name interfaces that the host really has, and it may have only one.
  const Port& first = machine.network.port(1);
  for (const Port& port : machine.network.ports()) {
    if (port.number > 2 || (port.number == 2 && port.net_device == first.net_device)) break;
    const Directory interface = function / "net" / port.net_device.name;
    interface.file("dev_port", port.number - 1);
    interface.file("address", hex_groups(bytes_of(port.mac), 1));
  }
}

void describe_gids(const Port& port, const Directory& directory) {
  const Directory types = directory / "gid_attrs/types";
  const Directory interfaces = directory / "gid_attrs/ndevs";
  for (uint32_t index = 0; index < Port::kGidSlots; ++index) {
    const std::string name = std::to_string(index);
    const std::optional<GidEntry>& gid = port.gids[index];
    const IpAddress address = gid ? gid->address : IpAddress{};
    (directory / "gids").file(name, hex_groups(bytes_of(address), 2));
    if (gid) {
      types.file(name, "RoCE v2");
      interfaces.file(name, gid->net_device.name);
    } else {
      types.unreadable(name);
      interfaces.unreadable(name);
    }
  }
}

void describe_port(const Machine& machine, const Device& device, const Port& port,
                   const Directory& directory) {
  const bool capable = device.has_rdma && machine.features.port_capabilities;
  // Only uverbs adds the flag for IP-based GIDs.
  const uint32_t capabilities = capable ? uint32_t{IB_UVERBS_PCF_CM_SUP} : 0;
  directory.file("state", port.active ? "4: ACTIVE" : "1: DOWN");
  directory.file("phys_state", port.active ? "5: LinkUp" : "3: Disabled");
  directory.file("link_layer", "Ethernet");
  if (device.has_rdma || !machine.features.speed_is_rdma_only) {
    directory.file("rate", "100 Gb/sec (4X EDR)");
  }
  directory.file("cap_mask", fmt::format("{:#010x}", capabilities));
  directory.file("lid", "0x0");
  directory.file("lid_mask_count", 0);
  directory.file("sm_lid", "0x0");
  directory.file("sm_sl", 0);
  (directory / "pkeys").file("0", fmt::format("{:#x}", Port::kPkey));
  for (const auto& [name, value] : port_counters(machine, device, port)) {
    (directory / "hw_counters").counter(name, value);
  }
  if (device.has_rdma) return describe_gids(port, directory);
  // Its GID table is empty, but ibstat gives up on every device if it cannot read this file.
  (directory / "gids").file("0", hex_groups(bytes_of(IpAddress{}), 2));
}

void describe_device(const Machine& machine, const Device& device, const Directory& directory) {
  directory.file("node_type", "1: CA");
  directory.file("node_guid", hex_groups(bytes_of(device.guid), 2));
  directory.file("sys_image_guid", hex_groups(bytes_of(device.guid), 2));
  directory.file("node_desc", "");
  directory.file("fw_ver", "");
  directory.file("uevent", "NAME=" + device.name);
  for (const Port& port : machine.network.ports()) {
    describe_port(machine, device, port, directory / "ports" / std::to_string(port.number));
  }
  if (!device.has_rdma || !machine.features.port_counters) return;
  for (const char* name : kIdleDeviceCounters) (directory / "hw_counters").file(name, 0);
}

void describe_node(const DeviceNode& node, uint32_t abi_version, const Directory& directory) {
  directory.file("dev", fmt::format("{}:{}", node.major_number, node.minor_number));
  directory.file("abi_version", abi_version);
}

}  // namespace

std::vector<SysfsEntry> describe_in_sysfs(const Machine& machine) {
  std::vector<SysfsEntry> entries;
  const Directory classes(entries, "class");
  (classes / "infiniband_verbs").file("abi_version", IB_USER_VERBS_ABI_VERSION);
  if (machine.features.rdma_cm) {
    describe_node(cm_node(), RDMA_USER_CM_ABI_VERSION, classes / "misc/rdma_cm");
  }
  if (machine.removed) return entries;

  const Directory function(entries, kPciFunction);
  describe_function(machine, function);
  Directory(entries, "bus/pci/devices").link(kPciSlot, function);
  for (const Device& device : machine.devices) {
    const Directory directory = function / "infiniband" / device.name;
    describe_device(machine, device, directory);
    directory.link("device", function);
    (classes / "infiniband").link(device.name, directory);

    const DeviceNode node = device.node();
    const Directory verbs = function / "infiniband_verbs" / node.name;
    describe_node(node, uapi::kAbiVersion, verbs);
    verbs.file("ibdev", device.name);
    verbs.link("device", function);
    (classes / "infiniband_verbs").link(node.name, verbs);
  }
  return entries;
}

}  // namespace mana::sim::kernel

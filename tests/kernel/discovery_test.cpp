// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How programs find the devices and learn what they are: netlink, sysfs and the query commands.
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <filesystem>

#include "tests/kernel/fixtures.h"

namespace mana::test {
namespace {

// Follows links as Linux would. Empty if there is no such file.
std::string read_sysfs(const sim::Kernel& kernel, const std::filesystem::path& path) {
  std::map<std::string, sim::SysfsEntry> entries;
  for (const sim::SysfsEntry& entry : kernel.sysfs()) entries.emplace(entry.path, entry);
  std::filesystem::path reached;
  for (const auto& step : path) {
    reached /= step;
    const auto found = entries.find(reached);
    if (found == entries.end()) continue;
    if (found->second.kind != sim::SysfsEntry::Kind::kLink) return found->second.content;
    reached = (reached.parent_path() / found->second.content).lexically_normal();
  }
  return "";
}

TEST(Sysfs, HasWhatApplicationsRead) {
  Computer computer({.profile = kExtended});
  computer.kernel.set_interfaces({interface("eth0", 2, {ip("192.0.2.1")})});
  computer.kernel.set_port_active(2, false);
  const std::pair<const char*, const char*> files[] = {
      {"class/infiniband_verbs/abi_version", "6\n"},
      {"class/infiniband_verbs/uverbs1/ibdev", "manae_0\n"},
      {"class/infiniband_verbs/uverbs1/dev", "231:193\n"},
      {"class/misc/rdma_cm/abi_version", "4\n"},
      {"class/infiniband/mana_0/node_guid", "004d:41ff:fe4e:4101\n"},
      {"class/infiniband/mana_0/sys_image_guid", "004d:41ff:fe4e:4101\n"},
      {"class/infiniband/mana_0/device/vendor", "0x1414\n"},
      {"class/infiniband/mana_0/device/device", "0x00ba\n"},
      {"bus/pci/devices/7870:00:00.0/class", "0x020000\n"},
      {"class/infiniband/mana_0/device/numa_node", "-1\n"},
      {"class/infiniband/manae_0/device/net/eth0/dev_port", "0\n"},
      {"class/infiniband/mana_0/ports/1/gids/2", "0000:0000:0000:0000:0000:ffff:c000:0201\n"},
      {"class/infiniband/mana_0/ports/1/gids/15", "0000:0000:0000:0000:0000:0000:0000:0000\n"},
      {"class/infiniband/mana_0/ports/1/gid_attrs/types/2", "RoCE v2\n"},
      {"class/infiniband/mana_0/ports/1/gid_attrs/ndevs/2", "eth0\n"},
      {"class/infiniband/mana_0/ports/1/pkeys/0", "0xffff\n"},
      {"class/infiniband/mana_0/ports/1/state", "4: ACTIVE\n"},
      {"class/infiniband/mana_0/ports/2/state", "1: DOWN\n"},
  };
  for (const auto& [path, content] : files)
    EXPECT_EQ(read_sysfs(computer.kernel, path), content) << path;
  computer.kernel.remove_device();
  EXPECT_EQ(read_sysfs(computer.kernel, "class/infiniband/mana_0/node_guid"), "");
}

TEST(Sysfs, ThePortsInterfaceIsTheFirstThatWasGivenAnAddress) {
  Computer computer;
  computer.kernel.set_interfaces({interface("veth1", 2, {ip("fe80::1")}),
                                  interface("veth0", 3, {ip("fe80::2"), ip("192.0.2.1")})});
  EXPECT_EQ(read_sysfs(computer.kernel, "class/infiniband/mana_0/device/net/veth0/dev_port"),
            "0\n");
  EXPECT_EQ(read_sysfs(computer.kernel, "class/infiniband/mana_0/device/net/veth1/dev_port"), "");
}

std::string names_in(const sim::Kernel& kernel, const std::string& directory) {
  std::set<std::string> names;
  for (const sim::SysfsEntry& entry : kernel.sysfs()) {
    const size_t at = entry.path.find(directory);
    if (at != std::string::npos) names.insert(entry.path.substr(at + directory.size()));
  }
  std::string list;
  for (const std::string& name : names) list += name + ' ';
  return list;
}

// The names are those of drivers/infiniband/hw/mana/counters.c, its spelling included.
TEST(Sysfs, CountersHaveManaIbsNames) {
  const Computer computer;
  EXPECT_EQ(names_in(computer.kernel, "mana_0/ports/1/hw_counters/"),
            "current_rate dup_rx_requests general_hw_error nak_access_error nak_inv_read "
            "nak_inv_req nak_opp_error num_qps_congested num_qps_recovered rate_inc_events "
            "received_cnps requester_implicit_nak requester_oos_nak "
            "requester_readresp_psn_mismatch requester_retries_exceeded requester_rnr_nak "
            "requester_rnr_nak_retries_exceeded requester_timeout requestor_local_prot_error "
            "responder_dup_request responder_local_len_error responder_local_qp_error "
            "responder_malformed_wqe responder_oos responder_rem_access_error responder_rnr_nak "
            "rx_bytes rx_packets rx_read_requests rx_send_requests rx_write_requests "
            "total_fatal_error tx_bytes tx_packets ");
  EXPECT_EQ(names_in(computer.kernel, "mana_0/hw_counters/"),
            "qp_congested_events qp_recovered_events rate_inc_events received_cnp_count "
            "received_ecns sent_cnps ");
  EXPECT_EQ(names_in(Computer({.profile = kOldest}).kernel, "hw_counters/"), "");
}

TEST(Netlink, ListsTheProfilesDevices) {
  const auto ask = [](const Computer& computer, uint16_t command, uint16_t flags) {
    const auto type = static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command));
    return computer.kernel.netlink(to_bytes(nlmsghdr{sizeof(nlmsghdr), type, flags, 42}), 7);
  };
  constexpr uint16_t kDump = NLM_F_REQUEST | NLM_F_DUMP;
  EXPECT_EQ(ask(Computer({.profile = kOldest}), RDMA_NLDEV_CMD_GET, kDump).size(), 2u);
  Computer computer;
  const auto replies = ask(computer, RDMA_NLDEV_CMD_GET, kDump);
  ASSERT_EQ(replies.size(), 3u);
  const auto last = from_bytes<nlmsghdr>(replies.back());
  EXPECT_EQ(std::tuple(last.nlmsg_type, last.nlmsg_seq, last.nlmsg_pid),
            std::tuple(NLMSG_DONE, 42u, 7u));

  const Bytes refusal = ask(computer, RDMA_NLDEV_CMD_GET_CHARDEV, NLM_F_REQUEST).at(0);
  EXPECT_EQ(from_bytes<int>(std::span(refusal).subspan(sizeof(nlmsghdr))), -EINVAL);
  computer.kernel.remove_device();
  EXPECT_EQ(ask(computer, RDMA_NLDEV_CMD_GET, kDump).size(), 1u);
}

TEST(Identity, FollowsTheProfile) {
  // Vendor, part, ports, and the largest message.
  using Identity = std::array<uint32_t, 4>;
  const auto identify = [](const sim::KernelOptions& options, const char* node_name) {
    Opened opened(options, node_name);
    using Device = ib_uverbs_query_device_resp;
    using Port = ib_uverbs_query_port_resp;
    const auto device = from_bytes<Device>(
        opened->write(IB_USER_VERBS_CMD_QUERY_DEVICE, {Bytes(8), sizeof(Device)}).core);
    const auto port =
        from_bytes<Port>(opened
                             ->write(IB_USER_VERBS_CMD_QUERY_PORT,
                                     {to_bytes(ib_uverbs_query_port{0, 1}), sizeof(Port)})
                             .core);
    return Identity{device.vendor_id, device.vendor_part_id, device.phys_port_cnt, port.max_msg_sz};
  };
  EXPECT_EQ(identify({.profile = kOldest}, "uverbs0"), (Identity{0, 0, 1, 0}));
  EXPECT_EQ(identify({}, "uverbs0"), (Identity{0x1414, 3, 1, 16 << 20}));
  EXPECT_EQ(identify({}, "uverbs1"), (Identity{0x1414, 2, 1, 0}));
  EXPECT_EQ(identify({.profile = kExtended, .part_id = 4119}, "uverbs0"),
            (Identity{0x1414, 4119, 2, 16 << 20}));
  EXPECT_EQ(Computer({.profile = kOldest}).kernel.open("rdma_cm").error, ENOENT);
}

}  // namespace
}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/discovery/netlink.h"

#include <endian.h>
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>

#include <cerrno>
#include <cstring>
#include <map>

#include "sim/kernel/discovery/counters.h"
#include "sim/kernel/discovery/resources.h"
#include "uapi/mana_abi.h"

namespace mana::sim::kernel {
namespace {

// One request, and the datagrams that answer it.
class NetlinkExchange {
 public:
  NetlinkExchange(const Machine& machine, const ConnectionManager& connections,
                  const nlmsghdr& request, uint32_t port_id, std::vector<Datagram>& replies)
      : machine_(machine),
        connections_(connections),
        request_(request),
        port_id_(port_id),
        replies_(replies) {}

  void run() {
    if (!(request_.nlmsg_flags & NLM_F_REQUEST)) return;
    try {
      dispatch();
    } catch (const CommandError& failure) {
      return acknowledge(failure.error);
    }
    if (is_dump()) {
      mnl_nlmsg_put_extra_header(begin(NLMSG_DONE), sizeof(int));
      send();
    } else if (request_.nlmsg_flags & NLM_F_ACK) {
      acknowledge(0);
    }
  }

 private:
  bool is_dump() const { return request_.nlmsg_flags & NLM_F_DUMP; }

  void dispatch() {
    const auto remember = [](const nlattr* attribute, void* self) {
      static_cast<NetlinkExchange*>(self)->attributes_[mnl_attr_get_type(attribute)] = attribute;
      return MNL_CB_OK;
    };
    mnl_attr_parse(&request_, 0, remember, this);
    if (RDMA_NL_GET_CLIENT(request_.nlmsg_type) != RDMA_NL_NLDEV) refuse(EINVAL, "no such client");
    switch (RDMA_NL_GET_OP(request_.nlmsg_type)) {
      case RDMA_NLDEV_CMD_GET:
        return get_devices();
      case RDMA_NLDEV_CMD_PORT_GET:
        return get_ports();
      case RDMA_NLDEV_CMD_GET_CHARDEV:
        return get_character_device();
      case RDMA_NLDEV_CMD_SYS_GET:
        return get_system();
      case RDMA_NLDEV_CMD_RES_GET:
        return get_summaries();
      case RDMA_NLDEV_CMD_STAT_GET:
        return get_statistics();
      case RDMA_NLDEV_CMD_RES_PD_GET:
      case RDMA_NLDEV_CMD_RES_CQ_GET:
      case RDMA_NLDEV_CMD_RES_QP_GET:
      case RDMA_NLDEV_CMD_RES_CM_ID_GET:
      case RDMA_NLDEV_CMD_RES_MR_GET:
      case RDMA_NLDEV_CMD_RES_CTX_GET:
      case RDMA_NLDEV_CMD_RES_SRQ_GET:
        return get_resources();
      default:
        refuse(EOPNOTSUPP, "not modelled");
    }
  }

  const nlattr* attribute(uint16_t type, mnl_attr_data_type data_type) const {
    const auto found = attributes_.find(type);
    if (found == attributes_.end() || mnl_attr_validate(found->second, data_type) < 0) {
      refuse(EINVAL, "attribute {} is missing or malformed", type);
    }
    return found->second;
  }

  const Device& named_device() const {
    const uint32_t index = mnl_attr_get_u32(attribute(RDMA_NLDEV_ATTR_DEV_INDEX, MNL_TYPE_U32));
    for (const Device& device : machine_.present_devices()) {
      if (device.index == index) return device;
    }
    refuse(EINVAL, "there is no device {}", index);
  }

  const Port& named_port() const {
    return machine_.network.port(
        mnl_attr_get_u32(attribute(RDMA_NLDEV_ATTR_PORT_INDEX, MNL_TYPE_U32)));
  }

  void get_devices() {
    if (!is_dump()) return describe(named_device());
    for (const Device& device : machine_.present_devices()) describe(device);
  }

  void get_ports() {
    const Device& device = named_device();
    if (!is_dump()) return describe(device, named_port());
    for (const Port& port : machine_.network.ports()) describe(device, port);
  }

  nlmsghdr* begin_about(const Device& device) {
    nlmsghdr* reply = begin(request_.nlmsg_type);
    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_DEV_INDEX, device.index);
    mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_DEV_NAME, device.name.c_str());
    return reply;
  }

  void describe(const Device& device) {
    nlmsghdr* reply = begin_about(device);
    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, machine_.network.ports().size());
    mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_CAP_FLAGS, device.capability_flags);
    mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_NODE_GUID, be64toh(device.guid));
    mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, be64toh(device.guid));
    mnl_attr_put_u8(reply, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, Device::kNodeTypeAdapter);
    if (device.has_rdma) mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
    send();
  }

  void describe(const Device& device, const Port& port) {
    nlmsghdr* reply = begin_about(device);
    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, port.number);
    mnl_attr_put_u8(reply, RDMA_NLDEV_ATTR_PORT_STATE, port.state());
    mnl_attr_put_u8(reply, RDMA_NLDEV_ATTR_PORT_PHYS_STATE, port.physical_state());
    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_NDEV_INDEX, port.net_device.index);
    mnl_attr_put_strz_check(reply, sizeof(buffer_), RDMA_NLDEV_ATTR_NDEV_NAME,
                            port.net_device.name.c_str());
    send();
  }

  void get_summaries() {
    if (!is_dump()) return summarize(named_device());
    for (const Device& device : machine_.present_devices()) summarize(device);
  }

  void summarize(const Device& device) {
    nlmsghdr* reply = begin_about(device);
    nlattr* summary = mnl_attr_nest_start(reply, RDMA_NLDEV_ATTR_RES_SUMMARY);
    for (const ResourceTable& table : list_resources(machine_, connections_, device)) {
      nlattr* entry = mnl_attr_nest_start(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);
      mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, table.name);
      mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, table.entries.size());
      mnl_attr_nest_end(reply, entry);
    }
    mnl_attr_nest_end(reply, summary);
    send();
  }

  // Whether the resource has the value that the request gives for this attribute.
  bool matches(const Resource& resource, uint16_t type) const {
    const uint32_t wanted = mnl_attr_get_u32(attribute(type, MNL_TYPE_U32));
    const auto found = resource.find(type);
    return found != resource.end() && parse_prefix<uint32_t>(found->second) == wanted;
  }

  static void put(nlmsghdr* reply, const Resource& resource) {
    for (const auto& [type, value] : resource)
      mnl_attr_put(reply, type, value.size(), value.data());
  }

  void get_resources() {
    const Device& device = named_device();
    const auto tables = list_resources(machine_, connections_, device);
    const ResourceTable& table =
        *std::ranges::find(tables, RDMA_NL_GET_OP(request_.nlmsg_type), &ResourceTable::command);
    if (is_dump()) return dump(device, table);
    for (const Resource& resource : table.entries) {
      if (!matches(resource, table.id_attribute)) continue;
      put(begin_about(device), resource);
      return send();
    }
    refuse(ENOENT, "there is no such resource");
  }

  void dump(const Device& device, const ResourceTable& table) {
    const bool is_for_port = attributes_.contains(RDMA_NLDEV_ATTR_PORT_INDEX);
    for (const Resource& resource : table.entries) {
      if (is_for_port && !matches(resource, RDMA_NLDEV_ATTR_PORT_INDEX)) continue;
      nlmsghdr* reply = begin_about(device);
      nlattr* entries = mnl_attr_nest_start(reply, table.table_attribute);
      nlattr* entry = mnl_attr_nest_start(reply, table.entry_attribute);
      put(reply, resource);
      mnl_attr_nest_end(reply, entry);
      mnl_attr_nest_end(reply, entries);
      send();
    }
  }

  void get_statistics() {
    const Device& device = named_device();
    if (is_dump()) return;  // of the counters of QPs or MRs, which mana_ib does not keep
    if (attributes_.contains(RDMA_NLDEV_ATTR_STAT_RES)) refuse(EOPNOTSUPP, "only ports count");
    const Port& port = named_port();
    nlmsghdr* reply = begin_about(device);
    mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, port.number);
    nlattr* counters = mnl_attr_nest_start(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
    for (const auto& [name, value] : port_counters(machine_, device, port)) {
      nlattr* entry = mnl_attr_nest_start(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY);
      mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, name.c_str());
      mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, value);
      mnl_attr_nest_end(reply, entry);
    }
    mnl_attr_nest_end(reply, counters);
    send();
  }

  void get_character_device() {
    const std::string_view type =
        mnl_attr_get_str(attribute(RDMA_NLDEV_ATTR_CHARDEV_TYPE, MNL_TYPE_NUL_STRING));
    if (type == "uverbs") {
      nlmsghdr* reply = begin_about(named_device().node(), uapi::kAbiVersion);
      mnl_attr_put_u32(reply, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, uapi::kDriverId);
    } else if (type == "rdma_cm" && machine_.features.rdma_cm) {
      begin_about(cm_node(), RDMA_USER_CM_ABI_VERSION);
    } else {
      refuse(ENOENT, "there is no such character device");
    }
    send();
  }

  nlmsghdr* begin_about(const DeviceNode& node, uint64_t abi_version) {
    // Linux's encoding of a device number whose minor is below 256.
    const uint64_t number = node.major_number << 8 | node.minor_number;
    nlmsghdr* reply = begin(request_.nlmsg_type);
    mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_CHARDEV, number);
    mnl_attr_put_u64(reply, RDMA_NLDEV_ATTR_CHARDEV_ABI, abi_version);
    mnl_attr_put_strz(reply, RDMA_NLDEV_ATTR_CHARDEV_NAME, node.name.c_str());
    return reply;
  }

  // A child's writes never move the parent's registered memory, so fork needs no preparation.
  void get_system() {
    nlmsghdr* reply = begin(request_.nlmsg_type);
    mnl_attr_put_u8(reply, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, 1);
    mnl_attr_put_u8(reply, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, 1);
    send();
  }

  void acknowledge(int error) {
    const nlmsgerr body{-error, request_};
    nlmsghdr* reply = begin(NLMSG_ERROR);
    reply->nlmsg_flags = NLM_F_CAPPED;
    std::memcpy(mnl_nlmsg_put_extra_header(reply, sizeof(body)), &body, sizeof(body));
    send();
  }

  nlmsghdr* begin(uint16_t type) {
    buffer_ = {};
    nlmsghdr* reply = mnl_nlmsg_put_header(buffer_.data());
    reply->nlmsg_type = type;
    reply->nlmsg_flags = is_dump() ? NLM_F_MULTI : 0;
    reply->nlmsg_seq = request_.nlmsg_seq;
    reply->nlmsg_pid = port_id_;
    return reply;
  }

  void send() {
    const uint32_t size_bytes = parse_prefix<nlmsghdr>(buffer_).nlmsg_len;
    replies_.emplace_back(buffer_.begin(), buffer_.begin() + size_bytes);
  }

  const Machine& machine_;
  const ConnectionManager& connections_;
  const nlmsghdr& request_;
  uint32_t port_id_;
  std::vector<Datagram>& replies_;
  std::map<uint16_t, const nlattr*> attributes_;
  alignas(nlmsghdr) std::array<std::byte, 4096> buffer_{};
};

}  // namespace

std::vector<Datagram> answer_netlink(const Machine& machine, const ConnectionManager& connections,
                                     std::span<const std::byte> request, uint32_t port_id) {
  std::vector<Datagram> replies;
  while (request.size() >= sizeof(nlmsghdr)) {
    const size_t size_bytes = parse_prefix<nlmsghdr>(request).nlmsg_len;
    if (size_bytes < sizeof(nlmsghdr) || size_bytes > request.size()) break;
    // libmnl wants each message aligned, and padded at its end.
    std::vector<uint32_t> words(MNL_ALIGN(size_bytes) / sizeof(uint32_t));
    std::memcpy(words.data(), request.data(), size_bytes);
    NetlinkExchange(machine, connections, *reinterpret_cast<const nlmsghdr*>(words.data()), port_id,
                    replies)
        .run();
    request = request.subspan(std::min<size_t>(MNL_ALIGN(size_bytes), request.size()));
  }
  return replies;
}

}  // namespace mana::sim::kernel

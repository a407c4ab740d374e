// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/discovery/resources.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_netlink.h>

#include "sim/kernel/uverbs/uverbs_file.h"

namespace mana::sim::kernel {
namespace {

// The type is always spelled out, since it decides the attribute's size.
template <class T>
void set(Resource& resource, uint16_t attribute, const std::type_identity_t<T>& value) {
  const auto bytes = bytes_of(value);
  resource[attribute].assign(bytes.begin(), bytes.end());
}

// Linux's enum rdma_cm_state, which its exported headers leave out. It has one state for the whole
// life of a connection.
uint8_t linux_state_of(CmState state) {
  switch (state) {
    case CmState::kIdle:
      return 0;
    case CmState::kAddrResolved:
      return 2;
    case CmState::kRouteResolved:
      return 4;
    case CmState::kDisconnectReceived:
    case CmState::kDisconnected:
    case CmState::kEnded:
      return 6;
    case CmState::kBound:
      return 7;
    case CmState::kListening:
      return 8;
    case CmState::kDeviceRemoved:
      return 9;
    default:
      return 5;
  }
}

struct Census {
  void add_context(const Context& context) {
    const auto add = [&](std::vector<Resource>& table) -> Resource& {
      set<uint32_t>(table.emplace_back(), RDMA_NLDEV_ATTR_RES_PID, context.pid());
      return table.back();
    };
    const auto add_shared = [&](std::vector<Resource>& table, uint16_t id_attribute,
                                const std::shared_ptr<Object>& object) -> Resource& {
      Resource& entry = add(table);
      set<uint32_t>(entry, id_attribute, object->serial);
      set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_CTXN, context.doorbell_page());
      set<uint64_t>(entry, RDMA_NLDEV_ATTR_RES_USECNT, object.use_count() - 1);
      return entry;
    };
    set<uint32_t>(add(contexts), RDMA_NLDEV_ATTR_RES_CTXN, context.doorbell_page());
    for (const std::shared_ptr<Object>& object : context.objects()) {
      if (dynamic_cast<const Pd*>(object.get())) {
        add_shared(pds, RDMA_NLDEV_ATTR_RES_PDN, object);
      } else if (dynamic_cast<const Cq*>(object.get())) {
        Resource& entry = add_shared(cqs, RDMA_NLDEV_ATTR_RES_CQN, object);
        set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_CQE, Cq::kReportedEntries);
      } else if (const auto* mr = dynamic_cast<const Mr*>(object.get())) {
        describe_mr(*mr, add(mrs));
      } else if (const auto* qp = dynamic_cast<const Qp*>(object.get())) {
        describe_qp(*qp, add(qps));
      }
    }
  }

  static void describe_mr(const Mr& mr, Resource& entry) {
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_MRN, mr.serial);
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_PDN, mr.pd->serial);
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_LKEY, mr.key);
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_RKEY, mr.key);
    set<uint64_t>(entry, RDMA_NLDEV_ATTR_RES_MRLEN, mr.size_bytes);
  }

  // The adapter keeps no state for an Ethernet QP, which therefore shows as reset.
  void describe_qp(const Qp& qp, Resource& entry) const {
    const auto found = std::ranges::lower_bound(adapter_qps, qp.number, {}, &QpStatus::number);
    const QpStatus status =
        found != adapter_qps.end() && found->number == qp.number ? *found : QpStatus{};
    if (qp.port) set<uint32_t>(entry, RDMA_NLDEV_ATTR_PORT_INDEX, qp.port);
    if (qp.pd) set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_PDN, qp.pd->serial);
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_LQPN, qp.number);
    set<uint8_t>(entry, RDMA_NLDEV_ATTR_RES_TYPE, qp.type);
    set<uint8_t>(entry, RDMA_NLDEV_ATTR_RES_STATE, static_cast<uint8_t>(status.state));
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_SQ_PSN, status.next_psn);
    if (qp.type != IBV_QPT_RC && qp.type != IBV_QPT_UC) return;
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_RQPN, status.dest_qp);
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_RQ_PSN, status.expected_psn);
  }

  void add_id(const CmId& id) {
    Resource& entry = ids.emplace_back();
    if (id.device_port) set<uint32_t>(entry, RDMA_NLDEV_ATTR_PORT_INDEX, id.device_port);
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_PID, id.pid);
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_CM_IDN, id.number);
    set<uint32_t>(entry, RDMA_NLDEV_ATTR_RES_PS, id.port_space);
    set<uint8_t>(entry, RDMA_NLDEV_ATTR_RES_STATE, linux_state_of(id.state));
    const auto set_address = [&](uint16_t attribute, const Endpoint& endpoint) {
      if (endpoint.family != AF_INET && endpoint.family != AF_INET6) return;
      set<sockaddr_in6>(entry, attribute, endpoint.to_sockaddr());
      entry[attribute].resize(sizeof(sockaddr_storage));
    };
    set_address(RDMA_NLDEV_ATTR_RES_SRC_ADDR, id.local);
    set_address(RDMA_NLDEV_ATTR_RES_DST_ADDR, id.remote);
  }

  std::vector<QpStatus> adapter_qps;  // by number
  std::vector<Resource> pds, cqs, qps, ids, mrs, contexts;
};

}  // namespace

std::vector<ResourceTable> list_resources(const Machine& machine,
                                          const ConnectionManager& connections,
                                          const Device& device) {
  Census census{machine.adapter.qps()};
  machine.files.for_each<UverbsFile>([&](const UverbsFile& file) {
    if (file.context && &file.device == &device) census.add_context(*file.context);
  });
  // An identifier belongs to the device once it has one of its addresses, or listens on all.
  for (const auto& [number, id] : connections.ids()) {
    if (device.has_rdma && (id.device_port || id.state == CmState::kListening)) census.add_id(id);
  }
  return {{"pd", RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD, RDMA_NLDEV_ATTR_RES_PD_ENTRY,
           RDMA_NLDEV_ATTR_RES_PDN, std::move(census.pds)},
          {"cq", RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ, RDMA_NLDEV_ATTR_RES_CQ_ENTRY,
           RDMA_NLDEV_ATTR_RES_CQN, std::move(census.cqs)},
          {"qp", RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP, RDMA_NLDEV_ATTR_RES_QP_ENTRY,
           RDMA_NLDEV_ATTR_RES_LQPN, std::move(census.qps)},
          {"cm_id", RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID,
           RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY, RDMA_NLDEV_ATTR_RES_CM_IDN, std::move(census.ids)},
          {"mr", RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR, RDMA_NLDEV_ATTR_RES_MR_ENTRY,
           RDMA_NLDEV_ATTR_RES_MRN, std::move(census.mrs)},
          {"ctx", RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX,
           RDMA_NLDEV_ATTR_RES_CTX_ENTRY, RDMA_NLDEV_ATTR_RES_CTXN, std::move(census.contexts)},
          {"srq", RDMA_NLDEV_CMD_RES_SRQ_GET, RDMA_NLDEV_ATTR_RES_SRQ,
           RDMA_NLDEV_ATTR_RES_SRQ_ENTRY, RDMA_NLDEV_ATTR_RES_SRQN}};
}

}  // namespace mana::sim::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/adapter.h"

#include <algorithm>

#include "sim/adapter/model/doorbells.h"
#include "sim/adapter/model/qp.h"
#include "sim/adapter/model/qp_rules.h"

namespace mana::sim {

struct Adapter::Parts {
  Parts(const AdapterConfig& config, Clock& clock, Wire& wire, Events& events)
      : device(config, clock, wire, events),
        page_ids(1, config.limits.max_pages, 1, false),
        cq_ids(config.numbering.first_cq, config.limits.max_cq, 1, config.numbering.reuse_at_once) {
  }

  IdPool& ids_of(QueueKind kind) {
    if (kind == QueueKind::kCompletion) return cq_ids;
    return kind == QueueKind::kSend ? device.send_ids : device.recv_ids;
  }

  Device device;
  IdPool page_ids;
  IdPool cq_ids;
  std::unordered_map<PageId, uint32_t> cqs_of_page;
};

Adapter::Adapter(const AdapterConfig& config, Clock& clock, Wire& wire, Events& events)
    : parts_(std::make_unique<Parts>(config, clock, wire, events)) {}

Adapter::~Adapter() = default;

const AdapterConfig& Adapter::config() const {
  return parts_->device.config;
}

Reply<PageId> Adapter::create_doorbell_page() {
  const auto page = parts_->page_ids.take();
  if (!page) return refuse("all {} doorbell pages are in use", config().limits.max_pages);
  parts_->cqs_of_page[*page] = 0;
  return *page;
}

Status Adapter::destroy_doorbell_page(PageId page) {
  const auto found = parts_->cqs_of_page.find(page);
  if (found == parts_->cqs_of_page.end()) return refuse("there is no doorbell page {}", page);
  if (found->second > 0) return refuse("doorbell page {} still has {} CQs", page, found->second);
  parts_->cqs_of_page.erase(found);
  parts_->page_ids.give_back(page);
  return Done{};
}

Reply<uint32_t> Adapter::create_pd(const PdRequest& request) {
  return parts_->device.regions.create_pd(request);
}

Status Adapter::destroy_pd(uint32_t pd) {
  return parts_->device.regions.destroy_pd(pd);
}

Reply<uint32_t> Adapter::create_mr(const MrRequest& request) {
  return parts_->device.regions.create_mr(request);
}

Reply<uint32_t> Adapter::create_physical_mr(uint32_t pd) {
  return parts_->device.regions.create_physical_mr(pd);
}

Reply<uint32_t> Adapter::create_device_mr(const DeviceMrRequest& request) {
  return parts_->device.regions.create_device_mr(request);
}

Reply<uint32_t> Adapter::create_fmr(uint32_t pd, uint32_t max_pages) {
  return parts_->device.regions.create_fmr(pd, max_pages);
}

Reply<uint32_t> Adapter::create_window(uint32_t pd) {
  return parts_->device.regions.create_window(pd);
}

Status Adapter::destroy_key(uint32_t key) {
  return parts_->device.regions.destroy_key(key);
}

Status Adapter::dma_addresses(uint32_t key, uint64_t first_page, std::span<uint64_t> addresses) {
  return parts_->device.regions.dma_addresses(key, first_page, addresses);
}

Reply<uint32_t> Adapter::create_device_memory(uint64_t length, uint64_t alignment_bytes) {
  return parts_->device.regions.create_device_memory(length, alignment_bytes);
}

Status Adapter::destroy_device_memory(uint32_t id) {
  return parts_->device.regions.destroy_device_memory(id);
}

Reply<uint32_t> Adapter::create_cq(const CqRequest& request) {
  if (auto status = check_cq_request(request, config().limits); !status) {
    return Refusal{status.reason()};
  }
  const auto page = parts_->cqs_of_page.find(request.page);
  if (page == parts_->cqs_of_page.end())
    return refuse("there is no doorbell page {}", request.page);
  const auto id = parts_->cq_ids.take();
  if (!id) return refuse("all {} CQs are in use", config().limits.max_cq);
  parts_->device.cqs.try_emplace(*id, *id, request, config().behaviour);
  ++page->second;
  return *id;
}

Status Adapter::destroy_cq(uint32_t cq_id) {
  auto& cqs = parts_->device.cqs;
  const auto found = cqs.find(cq_id);
  if (found == cqs.end()) return refuse("there is no CQ {:#x}", cq_id);
  if (found->second.users > 0) return refuse("CQ {:#x} still has QPs", cq_id);
  --parts_->cqs_of_page[found->second.spec().page];
  cqs.erase(found);
  parts_->cq_ids.give_back(cq_id);
  return Done{};
}

Reply<QueueIds> Adapter::create_qp(const QpRequest& request) {
  Device& device = parts_->device;
  if (auto status = check_qp_request(request, config()); !status) return Refusal{status.reason()};
  if (!device.regions.has_pd(request.pd)) return refuse("there is no PD {:#x}", request.pd);
  for (const uint32_t cq_id : {request.send_cq, request.recv_cq}) {
    const auto cq = device.cqs.find(cq_id);
    if (cq == device.cqs.end() || cq->second.spec().page != request.page) {
      return refuse("this context has no CQ {:#x}", cq_id);
    }
  }
  if (request.is_gsi && device.find_qp(kGsiQp)) return refuse("there is a GSI QP already");
  const auto send = device.send_ids.take();
  std::optional<uint32_t> recv;
  if (send) recv = request.is_gsi ? kGsiQp : device.recv_ids.take();
  if (!send || !recv) {
    if (send) device.send_ids.give_back(*send);
    return refuse("all {} QPs are in use", config().limits.max_qp);
  }

  const bool reliable = request.transport == Transport::kRc;
  const QueueIds ids{.send = *send,
                     .responder = reliable ? *send | gdma::kResponderSq : 0,
                     .read = reliable ? *recv | gdma::kRequesterRq : 0,
                     .recv = *recv,
                     .mmq = request.mmq_ring.size_bytes ? *send | gdma::kMemoryManagementSq : 0};
  const auto& qp = device.qps[ids.recv] = std::make_unique<Qp>(device, request, ids);
  device.qps_by_send_id[ids.send] = qp.get();
  return ids;
}

Status Adapter::modify_qp(uint32_t qp_number, const QpChange& change) {
  Device& device = parts_->device;
  if (device.removed) return refuse("the device was removed");
  Qp* qp = device.find_qp(qp_number);
  if (!qp) return refuse("there is no QP {:#x}", qp_number);
  device.read_clock();
  Status status = qp->modify(change);
  device.publish();
  return status;
}

Status Adapter::destroy_qp(uint32_t qp_number) {
  Device& device = parts_->device;
  const Qp* qp = device.find_qp(qp_number);
  if (!qp) return refuse("there is no QP {:#x}", qp_number);
  device.send_ids.give_back(qp->ids().send);
  if (qp_number != kGsiQp) device.recv_ids.give_back(qp_number);
  device.qps_by_send_id.erase(qp->ids().send);
  device.qps.erase(qp_number);
  return Done{};
}

Reply<uint32_t> Adapter::create_ethernet_queue(QueueKind kind) {
  const auto id = parts_->ids_of(kind).take();
  if (!id) return refuse("all queues of that kind are in use");
  parts_->device.ethernet_queues.emplace(kind, *id);
  return *id;
}

Status Adapter::destroy_ethernet_queue(QueueKind kind, uint32_t id) {
  if (parts_->device.ethernet_queues.erase({kind, id}) == 0) {
    return refuse("there is no Ethernet queue {:#x}", id);
  }
  parts_->ids_of(kind).give_back(id);
  return Done{};
}

Status Adapter::set_port_addresses(uint32_t port, const Mac& mac, std::span<const Gid> gids) {
  if (!parts_->device.has_port(port)) return refuse("there is no port {}", port);
  parts_->device.ports[port - 1].mac = mac;
  parts_->device.ports[port - 1].gids.assign(gids.begin(), gids.end());
  return Done{};
}

void Adapter::want_error_cqes(bool wanted) {
  parts_->device.error_cqes = wanted && config().features.error_cqes;
}

void Adapter::ring(PageId page, uint32_t offset, uint64_t value) {
  Device& device = parts_->device;
  if (device.removed) return;
  device.read_clock();
  ring_doorbell(device, page, offset, value);
  device.publish();
}

void Adapter::receive(std::span<const Packet> packets) {
  parts_->device.receive(packets);
}

bool Adapter::run() {
  return parts_->device.run();
}

std::optional<Time> Adapter::next_deadline() const {
  return parts_->device.next_deadline();
}

Status Adapter::set_port_up(uint32_t port, bool up) {
  if (!parts_->device.has_port(port)) return refuse("there is no port {}", port);
  parts_->device.ports[port - 1].up = up;
  return Done{};
}

Status Adapter::inject_fatal(uint32_t qp_number) {
  Qp* qp = parts_->device.find_qp(qp_number);
  if (!qp) return refuse("there is no QP {:#x}", qp_number);
  if (qp->state() == QpState::kReset || qp->state() == QpState::kError) {
    return refuse("QP {:#x} is in {}", qp_number, to_string(qp->state()));
  }
  qp->fail(qp->is_reliable() ? QueueRole::kResponder : QueueRole::kRecv,
           fault(VendorError::kRxMisbehavingClient, "a fatal error was injected"), 0);
  return Done{};
}

void Adapter::remove() {
  parts_->device.removed = true;
  for (const auto& [number, qp] : parts_->device.qps) qp->halt();
}

void Adapter::set_tracing(bool on) {
  parts_->device.tracing = on;
}

const Counters& Adapter::counters(uint32_t port) const {
  return parts_->device.ports.at(port - 1).counters;
}

std::vector<QpStatus> Adapter::qps() const {
  std::vector<QpStatus> all;
  all.reserve(parts_->device.qps.size());
  for (const auto& [number, qp] : parts_->device.qps) all.push_back(qp->status());
  std::ranges::sort(all, {}, &QpStatus::number);
  return all;
}

}  // namespace mana::sim

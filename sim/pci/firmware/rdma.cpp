// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/firmware/rdma.h"

#include "sim/pci/firmware/refusal.h"

namespace mana::sim::pci {
namespace {

constexpr uint64_t kAdapterHandle = 1;
constexpr uint32_t kRdmaPort = 1;
constexpr size_t kMaxGids = 64;
constexpr uint32_t kGsiQkey = 0x8001'0000;

// In the order of the response. The model does not count the others.
// clang-format off
constexpr uint64_t Counters::*kCounterOrder[] = {
    &Counters::requester_timeout, &Counters::requester_oos_nak, &Counters::requester_rnr_nak,
    &Counters::responder_rnr_nak, &Counters::responder_oos, &Counters::responder_dup_request,
    &Counters::requester_implicit_nak, &Counters::requester_readresp_psn_mismatch,
    &Counters::nak_inv_req, &Counters::nak_access_error, &Counters::nak_opp_error,
    nullptr,  // NAKs of invalid READs
    &Counters::responder_local_len_error, &Counters::requestor_local_prot_error,
    &Counters::responder_rem_access_error, &Counters::responder_local_qp_error,
    &Counters::responder_malformed_wqe,
    nullptr,  // hardware errors
    &Counters::requester_rnr_nak_retries_exceeded, &Counters::requester_retries_exceeded,
    &Counters::total_fatal_error,
    nullptr, nullptr, nullptr, nullptr, nullptr,  // congestion control
    nullptr,  // a second count of duplicate requests
    &Counters::tx_bytes, &Counters::rx_bytes, &Counters::rx_send_requests,
    &Counters::rx_write_requests, &Counters::rx_read_requests, &Counters::tx_packets,
    &Counters::rx_packets};
// clang-format on
static_assert(std::size(kCounterOrder) * sizeof(uint64_t) == sizeof(QueryCounters::Response));

template <class Address>
Address reversed(Address address) {
  std::ranges::reverse(address);
  return address;
}

bool is_addition(AddressChange change) {
  require(change == AddressChange::kAdd || change == AddressChange::kRemove,
          "{} neither adds nor removes an address", uint32_t(change));
  return change == AddressChange::kAdd;
}

uint64_t feature_bits(const Features& features) {
  constexpr uint64_t kExtended =
      QueryRdma::kExtendedWqes | QueryRdma::kMsnInWqe | QueryRdma::kSqWithoutRollback;
  return (features.error_cqes ? QueryRdma::kOffersErrorCqes : 0) |
         (features.extended_wqes ? kExtended : 0) |
         (features.fmr_in_oob ? QueryRdma::kFmrInOob : 0);
}

QpChange change_of(const ModifyQp& request, uint64_t mask) {
  const auto given = [mask](ModifyQp::Attribute attribute, uint32_t value) {
    return mask & attribute ? std::optional(value) : std::nullopt;
  };
  QpChange change{
      .dest_qp = given(ModifyQp::kDestQp, request.dest_qp),
      .rq_psn = given(ModifyQp::kRqPsn, request.rq_psn),
      .sq_psn = given(ModifyQp::kSqPsn, request.sq_psn),
      .max_dest_rd_atomic = given(ModifyQp::kMaxDestRdAtomic, request.max_dest_rd_atomic),
      .retry_count = given(ModifyQp::kRetryCount, request.retry_count),
      .rnr_retry = given(ModifyQp::kRnrRetry, request.rnr_retry),
      .min_rnr_timer = given(ModifyQp::kMinRnrTimer, request.min_rnr_timer),
      .timeout = given(ModifyQp::kTimeout, request.timeout),
      .access = given(ModifyQp::kAccess, request.access),
      .max_rd_atomic = given(ModifyQp::kMaxRdAtomic, request.max_rd_atomic),
      .qkey = given(ModifyQp::kQkey, request.qkey)};
  if (mask & ModifyQp::kState) {
    require(request.state <= uint32_t(QpState::kError), "there is no state {}", request.state);
    change.state = QpState(request.state);
  }
  if (mask & ModifyQp::kMtu) {
    require(request.mtu >= 1 && request.mtu <= 5, "there is no MTU with code {}", request.mtu);
    change.mtu_bytes = 128 << request.mtu;
  }
  if (mask & ModifyQp::kPath) {
    const ModifyQp::Path& path = request.path;
    change.route =
        Route{reversed(path.source_gid), reversed(path.dest_gid), reversed(path.source_mac),
              reversed(path.dest_mac),   path.udp_source_port,    path.hop_limit,
              uint8_t(path.dscp & 0x3f)};
  }
  return change;
}

}  // namespace

void Rdma::on_completion(uint32_t cq_id) {
  core_.queues.raise(event_queue_of_cq_.at(cq_id), EventType::kCompletion, cq_id);
}

void Rdma::on_qp_fatal(uint32_t qp_number) {
  core_.queues.raise(fatal_event_queue_, EventType::kQpFatal, qp_number);
}

// Drivers derive the depth of a QP from the rings' sizes, by the size of the largest WQE.
QueryRdma::Response Rdma::query(const QueryRdma& /*request*/) {
  const auto& [features, limits, numbering, behaviour, bus] = core_.adapter.config();
  const uint32_t queue_ids = limits.max_qp * (gdma::kQueueRoleMask + 1);
  return {.send_id_bound = numbering.first_send_queue + queue_ids,
          .recv_id_bound = numbering.first_recv_queue + queue_ids,
          .cq_id_bound = core_.cq_id_bound(),
          .qps = limits.max_qp,
          .cqs = limits.max_cq,
          .mrs = limits.max_mr,
          .pds = limits.max_pd,
          .inbound_reads = limits.max_rd_atomic,
          .outbound_reads = limits.max_rd_atomic,
          .windows = limits.max_mr,
          .send_ring_bytes = limits.max_qp_wr * gdma::kMaxSendWqeBytes,
          .responder_ring_bytes = limits.max_qp_wr * gdma::kMaxSendWqeBytes,
          .read_ring_bytes = limits.max_qp_wr * gdma::kMaxRecvWqeBytes,
          .recv_ring_bytes = limits.max_qp_wr * gdma::kMaxRecvWqeBytes,
          .send_sges = limits.max_send_sge,
          .recv_sges = limits.max_recv_sge,
          .features = feature_bits(features) | QueryRdma::kOffersDeviceCounters};
}

Handle Rdma::open(const OpenRdma& request) {
  require(!is_open_, "the RDMA device is open already");
  core_.queues.require_event_queue(request.fatal_event_queue);
  is_open_ = true;
  fatal_event_queue_ = request.fatal_event_queue;
  core_.adapter.want_error_cqes(request.features & OpenRdma::kWantsErrorCqes);
  return {kAdapterHandle};
}

void Rdma::close(const CloseRdma& request) {
  require_open(request.adapter);
  require(event_queue_of_cq_.empty(), "the RDMA device still has {} CQs",
          event_queue_of_cq_.size());
  is_open_ = false;
  gids_.clear();
  publish_addresses();
}

void Rdma::require_open(uint64_t handle) const {
  require(is_open_ && handle == kAdapterHandle, "{:#x} is no open RDMA device", handle);
}

void Rdma::configure_gid(const ConfigureGid& request) {
  require_open(request.adapter);
  const Gid gid = reversed(request.gid);
  if (is_addition(request.change)) {
    require(gids_.size() < kMaxGids, "the port has {} addresses already", kMaxGids);
    gids_.push_back(gid);
  } else {
    const auto found = std::ranges::find(gids_, gid);
    require(found != gids_.end(), "the port does not have that address");
    gids_.erase(found);
  }
  publish_addresses();
}

void Rdma::configure_mac(const ConfigureMac& request) {
  require_open(request.adapter);
  mac_ = is_addition(request.change) ? reversed(request.mac) : Mac{};
  publish_addresses();
}

void Rdma::publish_addresses() {
  granted(core_.adapter.set_port_addresses(kRdmaPort, mac_, gids_));
}

CreateCq::Response Rdma::create_cq(const CreateCq& request) {
  require_open(request.adapter);
  core_.queues.require_event_queue(request.event_queue);
  const RingBuffer ring = core_.regions.ring(request.region);
  require(ring.size_bytes % gdma::kCqeBytes == 0, "{} bytes are no whole CQEs", ring.size_bytes);
  const uint32_t id = granted(core_.adapter.create_cq(
      {request.doorbell_page, ring.memory, ring.address, ring.size_bytes / gdma::kCqeBytes}));
  core_.regions.hand_over(request.region);
  event_queue_of_cq_[id] = request.event_queue;
  return {id, id};
}

void Rdma::destroy_cq(const DestroyCq& request) {
  require_open(request.adapter);
  const uint32_t id = number_of(request.cq);
  granted(core_.adapter.destroy_cq(id));
  event_queue_of_cq_.erase(id);
}

QueueIds Rdma::create_qp(QpRequest qp, const QpParents& parents, const QpSizes& sizes,
                         std::initializer_list<RingSource> rings) {
  require_open(parents.adapter);
  qp.page = sizes.doorbell_page;
  qp.pd = number_of(parents.pd);
  qp.send_cq = number_of(parents.send_cq);
  qp.recv_cq = number_of(parents.recv_cq);
  qp.memory = core_.adapter.config().bus;
  qp.max_send_wr = sizes.max_send_wr;
  qp.max_recv_wr = sizes.max_recv_wr;
  qp.max_send_sge = sizes.max_send_sge;
  qp.max_recv_sge = sizes.max_recv_sge;
  for (const auto& [ring, region] : rings) {
    if (region != 0) qp.*ring = core_.regions.ring(region);
  }
  const QueueIds ids = granted(core_.adapter.create_qp(qp));
  for (const RingSource& source : rings) core_.regions.hand_over(source.region);
  return ids;
}

CreateUdQp::Response Rdma::create_ud_qp(const CreateUdQp& request) {
  const bool is_gsi = request.type == CreateUdQp::Type::kGsi;
  require(is_gsi || request.type == CreateUdQp::Type::kUd, "there are no UD QPs of type {}",
          uint32_t(request.type));
  const QueueIds ids = create_qp(
      {.transport = Transport::kUd, .is_gsi = is_gsi}, request.parents, request.sizes,
      {{&QpRequest::send_ring, request.send_region}, {&QpRequest::recv_ring, request.recv_region}});
  return {ids.recv, ids.send, ids.recv};
}

CreateUcQp::Response Rdma::create_uc_qp(const CreateUcQp& request) {
  require(request.flags == 0, "the flags {:#x} are not known", request.flags);
  const QueueIds ids = create_qp({.transport = Transport::kUc}, request.parents, request.sizes,
                                 {{&QpRequest::send_ring, request.send_region},
                                  {&QpRequest::recv_ring, request.recv_region},
                                  {&QpRequest::mmq_ring, request.mmq_region}});
  return {ids.recv, ids.send, ids.recv, ids.mmq};
}

CreateRcQp::Response Rdma::create_rc_qp(const CreateRcQp& request) {
  const bool is_fixed = request.flags & CreateRcQp::kFixedWqes;
  const uint64_t format = is_fixed ? CreateRcQp::kFixedWqes | CreateRcQp::kMsnInWqe : 0;
  require((request.flags & ~format) == (request.mmq_region ? 0 : CreateRcQp::kNoMmq),
          "the flags {:#x} are not known, or disagree about the MMQ", request.flags);
  const uint32_t sges =
      std::min(request.sizes.max_send_sge, core_.adapter.config().limits.max_send_sge);
  require(
      request.fixed_wqe_units * gdma::kUnitBytes == (is_fixed ? gdma::fixed_wqe_bytes(sges) : 0),
      "WQEs of {} units do not suit the flags and {} SGEs", request.fixed_wqe_units,
      request.sizes.max_send_sge);
  const QueueIds ids = create_qp({.transport = Transport::kRc, .fixed_wqes = is_fixed},
                                 request.parents, request.sizes,
                                 {{&QpRequest::send_ring, request.send_region},
                                  {&QpRequest::responder_ring, request.responder_region},
                                  {&QpRequest::mmq_ring, request.mmq_region},
                                  {&QpRequest::read_ring, request.read_region},
                                  {&QpRequest::recv_ring, request.recv_region}});
  return {ids.recv, ids.send, ids.responder, ids.mmq, ids.read, ids.recv};
}

template <class Request>
void Rdma::destroy_qp(const Request& request) {
  require_open(request.adapter);
  granted(core_.adapter.destroy_qp(number_of(request.qp)));
}

void Rdma::modify_qp(const ModifyQp& request, Call& call) {
  require_open(request.adapter);
  const uint64_t absent = call.header.request.version < 3 ? ModifyQp::kSinceVersion3 : 0;
  QpChange change = change_of(request, request.mask & ~absent);
  if (request.qp == kGsiQp) change.qkey = kGsiQkey;  // also for a driver that cannot pass one
  granted(core_.adapter.modify_qp(number_of(request.qp), change));
}

QueryCounters::Response Rdma::query_counters(const QueryCounters& request) {
  require_open(request.adapter);
  const Counters& counters = core_.adapter.counters(kRdmaPort);
  QueryCounters::Response response{};
  for (size_t i = 0; i < std::size(kCounterOrder); ++i) {
    if (kCounterOrder[i]) response.values[i] = counters.*kCounterOrder[i];
  }
  return response;
}

Rdma::Rdma(Core& core) : core_(core) {
  core.commands.add(this, &Rdma::query, &Rdma::open, &Rdma::close, &Rdma::configure_gid,
                    &Rdma::configure_mac, &Rdma::create_cq, &Rdma::destroy_cq, &Rdma::create_ud_qp,
                    &Rdma::create_uc_qp, &Rdma::create_rc_qp, &Rdma::destroy_qp<DestroyUdQp>,
                    &Rdma::destroy_qp<DestroyConnectedQp>, &Rdma::modify_qp, &Rdma::query_counters,
                    &Rdma::query_device_counters);
}

}  // namespace mana::sim::pci

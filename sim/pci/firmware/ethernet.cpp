// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/firmware/ethernet.h"

#include "sim/pci/firmware/refusal.h"
#include "sim/pci/network/offload.h"

namespace mana::sim::pci {
namespace {

constexpr uint32_t kQueuesPerVport = 16;  // of each direction
constexpr uint32_t kSteeringEntries = 64;
constexpr int kFramesPerTurn = 64;

void complete_with(CompletionRing& cq, const RequestQueue& queue, EthernetOutcome outcome,
                   size_t length = 0) {
  cq.complete(queue, EthernetCqe{.header = EthernetCqe::Outcome::put(outcome) |
                                           EthernetCqe::IsCompletion::put(true),
                                 .length = static_cast<uint32_t>(length)});
}

Offloads offloads_of(WqeView wqe) {
  const uint32_t flags = wqe.word(transmit_flags::kOffset);
  Offloads offloads{
      .ip_checksum = transmit_flags::IpChecksum::get(flags),
      .tcp_checksum = transmit_flags::TcpChecksum::get(flags),
      .udp_checksum = transmit_flags::UdpChecksum::get(flags),
      .tcp_offset = transmit_offsets::TcpHeader::get(wqe.word(transmit_offsets::kOffset))};
  if (gdma::wqe_header::OobInSgl::get(wqe.header())) {
    offloads.segment_bytes = gdma::wqe_header::MtuBytes::get(wqe.header());
  }
  const uint32_t tag = wqe.word(transmit_tag::kOffset);
  if (transmit_flags::IsLong::get(flags) && transmit_tag::Insert::get(tag)) {
    offloads.vlan_tag = transmit_tag::Priority::get(tag) << 13 |
                        uint32_t{transmit_tag::MayDrop::get(tag)} << 12 |
                        transmit_tag::Vlan::get(tag);
  }
  return offloads;
}

}  // namespace

Ethernet::Lane::Lane(Core& core, const CreateWorkQueue& request, Vport& owner)
    : vport(owner),
      requests(core.queues, request.type == QueueType::kSend ? QueueKind::kSend : QueueKind::kRecv,
               owner.page, core.regions.ring(request.wq_region, request.wq_bytes)),
      completions(core.queues, owner.page, core.regions.ring(request.cq_region, request.cq_bytes),
                  request.event_queue, false) {}

Ethernet::Ethernet(Core& core, std::span<SwitchPort> ports) : core_(core) {
  for (SwitchPort& port : ports) vports_.push_back({&port});
  core.commands.add(this, &Ethernet::query, &Ethernet::query_statistics, &Ethernet::query_vport,
                    &Ethernet::query_link, &Ethernet::configure_transmit,
                    &Ethernet::configure_receive, &Ethernet::create_queue, &Ethernet::destroy_queue,
                    &Ethernet::fence);
}

QueryEthernet::Response Ethernet::query(const QueryEthernet& /*request*/) {
  return {.vports = static_cast<uint16_t>(vports_.size()),
          .event_queues = kMaxEventQueues,
          .max_frame_bytes = kMaxFrameBytes};
}

QueryLink::Response Ethernet::query_link(const QueryLink& request) {
  constexpr uint32_t kSpeedMbps = 100'000;
  find_vport(request.vport);
  return {.allowed_mbps = kSpeedMbps, .link_mbps = kSpeedMbps};
}

QueryVport::Response Ethernet::query_vport(const QueryVport& request) {
  const uint64_t handle = uint64_t{request.index} + 1;
  return {.send_queues = kQueuesPerVport,
          .recv_queues = kQueuesPerVport,
          .table_entries = kSteeringEntries,
          .mac = find_vport(handle).port->mac(),
          .handle = handle};
}

ConfigureTransmit::Response Ethernet::configure_transmit(const ConfigureTransmit& request) {
  find_vport(request.vport).page = request.doorbell_page;
  return {.allows_short_format = 1};
}

void Ethernet::configure_receive(const ConfigureReceive& request) {
  Vport& vport = find_vport(request.vport);
  if (request.sets_default_queue && request.enable != 0) {
    require(&find_lane(request.default_queue, QueueType::kRecv).vport == &vport,
            "the default queue is another vport's");
    vport.default_queue = request.default_queue;
  }
  if (request.enable != ConfigureReceive::kUnchanged) vport.is_receiving = request.enable != 0;
}

CreateWorkQueue::Response Ethernet::create_queue(const CreateWorkQueue& request) {
  require(request.type == QueueType::kSend || request.type == QueueType::kRecv,
          "there are no work queues of type {}", uint32_t(request.type));
  Vport& vport = find_vport(request.vport);
  const auto is_alike = [&](const auto& entry) {
    const Lane& lane = *entry.second;
    return &lane.vport == &vport && lane.requests.is_send() == (request.type == QueueType::kSend);
  };
  require(std::ranges::count_if(lanes_, is_alike) < kQueuesPerVport,
          "all of the vport's work queues of that type are in use");
  if (request.event_queue != CreateWorkQueue::kNoEventQueue) {
    core_.queues.require_event_queue(request.event_queue);
  }
  auto lane = std::make_unique<Lane>(core_, request, vport);
  core_.regions.hand_over(request.wq_region);
  core_.regions.hand_over(request.cq_region);
  const CreateWorkQueue::Response response{lane->requests.id(), lane->completions.id(),
                                           ++last_handle_};
  lanes_[response.handle] = std::move(lane);
  return response;
}

void Ethernet::destroy_queue(const DestroyWorkQueue& request) {
  find_lane(request.queue, request.type);
  lanes_.erase(request.queue);
}

void Ethernet::fence(const FenceRecvQueue& request) {
  Lane& lane = find_lane(request.queue, QueueType::kRecv);
  complete_with(lane.completions, lane.requests, EthernetOutcome::kFenced);
}

Ethernet::Vport& Ethernet::find_vport(uint64_t handle) {
  require(handle >= 1 && handle <= vports_.size(), "there is no vport {}", handle);
  return vports_[handle - 1];
}

Ethernet::Lane& Ethernet::find_lane(uint64_t handle, QueueType type) {
  const auto found = lanes_.find(handle);
  require(found != lanes_.end() &&
              type == (found->second->requests.is_send() ? QueueType::kSend : QueueType::kRecv),
          "there is no work queue {} of type {}", handle, uint32_t(type));
  return *found->second;
}

Ethernet::Lane* Ethernet::receiving_lane(const Vport& vport) const {
  const auto found = lanes_.find(vport.default_queue);
  return vport.is_receiving && found != lanes_.end() ? found->second.get() : nullptr;
}

bool Ethernet::has_work() const {
  for (const auto& [handle, lane] : lanes_) {
    if (lane->requests.is_send() && lane->requests.has_next()) return true;
  }
  return std::ranges::any_of(vports_, [this](const Vport& vport) {
    const Lane* lane = receiving_lane(vport);
    return !vport.port->frames().empty() && (!lane || lane->requests.has_next());
  });
}

void Ethernet::run() {
  for (const auto& [handle, lane] : lanes_) {
    if (lane->requests.is_send()) transmit(*lane);
  }
  for (Vport& vport : vports_) receive(vport);
}

void Ethernet::transmit(Lane& lane) {
  for (int frames = 0; frames < kFramesPerTurn;) {
    const std::optional<WqeView> wqe = lane.requests.peek();
    if (!wqe) return;
    int segments = 0;
    const EthernetOutcome outcome = send_frame(*lane.vport.port, *wqe, segments);
    frames += std::max(segments, 1);
    const bool is_silent = outcome == EthernetOutcome::kSent &&
                           transmit_flags::NoCqe::get(wqe->word(transmit_flags::kOffset));
    lane.requests.pop();
    if (!is_silent) complete_with(lane.completions, lane.requests, outcome);
  }
}

EthernetOutcome Ethernet::send_frame(SwitchPort& port, WqeView wqe, int& segments) {
  const Offloads offloads = offloads_of(wqe);
  const uint64_t length = total_length(wqe.sges());
  if (length > (offloads.segment_bytes ? kMaxUnsegmentedBytes : kMaxFrameBytes)) {
    return EthernetOutcome::kTooLong;
  }
  frame_.resize(length);
  if (!core_.gather(wqe.sges(), frame_)) {
    core_.log.note("a frame was not sent: Ethernet takes only the guest's physical addresses");
    return EthernetOutcome::kBadRequest;
  }
  const bool is_sent = apply_offloads(frame_, offloads, [&](const Frame& frame) {
    port.send(frame);
    ++segments;
  });
  return is_sent ? EthernetOutcome::kSent : EthernetOutcome::kBadHeaders;
}

// Frames wait at the switch for a buffer, as they would on a network with flow control.
void Ethernet::receive(Vport& vport) {
  std::deque<Frame>& frames = vport.port->frames();
  Lane* lane = receiving_lane(vport);
  if (!lane) return frames.clear();
  for (int i = 0; i < kFramesPerTurn && !frames.empty(); ++i, frames.pop_front()) {
    const std::optional<WqeView> wqe = lane->requests.peek();
    if (!wqe) return;
    const bool is_placed = core_.scatter(wqe->sges(), frames.front());
    lane->requests.pop();
    complete_with(lane->completions, lane->requests,
                  is_placed ? EthernetOutcome::kReceived : EthernetOutcome::kTruncated,
                  frames.front().size());
  }
}

}  // namespace mana::sim::pci

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/firmware/channel.h"

#include <array>

#include "sim/pci/firmware/refusal.h"

namespace mana::sim::pci {
namespace {

RingBuffer channel_ring(const Core& core, const Mailbox& mailbox, Mailbox::Ring ring) {
  return {mailbox.address_of(ring), gdma::kPageBytes, core.adapter.config().bus};
}

template <class Header>
struct Message {
  Header header;
  std::array<std::byte, kMaxMessageBytes - sizeof(Header)> body;

  std::span<std::byte> first(size_t size_bytes) {
    return std::as_writable_bytes(std::span(this, 1)).first(size_bytes);
  }
  std::span<std::byte> body_of(size_t size_bytes) {
    return std::span(body).first(size_bytes - sizeof(Header));
  }
  static bool can_have(uint64_t size_bytes) {
    return size_bytes >= sizeof(Header) && size_bytes <= kMaxMessageBytes;
  }
};

}  // namespace

Channel::Channel(Core& core, const Mailbox& mailbox)
    : core_(core),
      page_(granted(core.adapter.create_doorbell_page())),
      events_(core.queues, page_, channel_ring(core, mailbox, Mailbox::kEventRing), mailbox.vector),
      completions_(core.queues, page_, channel_ring(core, mailbox, Mailbox::kCompletionRing),
                   events_.id(), true),
      responses_(core.queues, QueueKind::kRecv, page_,
                 channel_ring(core, mailbox, Mailbox::kRecvRing)),
      requests_(core.queues, QueueKind::kSend, page_,
                channel_ring(core, mailbox, Mailbox::kSendRing)) {
  namespace event = channel_event;
  using enum event::Setting;
  events_.raise(EventType::kChannelQueue,
                event::EventQueue::put(events_.id()) | event::DoorbellPage::put(page_));
  const std::pair<event::Setting, uint32_t> settings[] = {
      {kCompletionQueue, completions_.id()},
      {kRecvQueue, responses_.id()},
      {kSendQueue, requests_.id()},
      {kDepth, 1},
      {kMaxRequestBytes, kMaxMessageBytes},
      {kMaxResponseBytes, kMaxMessageBytes},
      {kCqIdBound, core.cq_id_bound()},
      {kPd, kDevicePd},
      {event::Setting::kPhysicalKey, pci::kPhysicalKey}};
  for (const auto& [name, value] : settings) {
    events_.raise(EventType::kChannelSetting, event::Name::put(name) | event::Value::put(value));
  }
  events_.raise(EventType::kChannelReady, 0);
}

void Channel::serve() {
  const std::optional<WqeView> request = requests_.peek();
  const std::optional<WqeView> response = responses_.peek();
  if (!request || !response) return;
  const ChannelCqe cqe{.wqe_start_bytes = responses_.position(),
                       .length = answer(request->sges(), response->sges())};
  requests_.pop();
  completions_.complete(requests_, ChannelCqe{});
  if (cqe.length == 0) return;
  responses_.pop();
  completions_.complete(responses_, cqe);
}

uint32_t Channel::answer(std::span<const Sge> request_sges, std::span<const Sge> response_sges) {
  const auto drop = [this](std::string_view why) {
    core_.log.violation(fmt::format("a command went unanswered: {}", why));
    return 0;
  };
  Message<RequestHeader> request{};
  Message<ResponseHeader> response{};
  const uint64_t request_bytes = total_length(request_sges);
  if (!request.can_have(request_bytes)) return drop("it has no header, or more than 4096 bytes");
  if (!core_.gather(request_sges, request.first(request_bytes))) return drop("it cannot be read");

  const RequestHeader& header = request.header;
  const uint32_t response_bytes = header.response.size_bytes;
  if (header.request.size_bytes != request_bytes) return drop("its header has another length");
  if (!response.can_have(response_bytes) || response_bytes > total_length(response_sges)) {
    return drop("the response that it asks for has no header, or no room");
  }

  Call call{header, request.body_of(request_bytes), response.body_of(response_bytes)};
  core_.commands.execute(call);
  response.header = {header.response, header.device, header.activity, call.status};
  response.header.response.id = header.request.id;
  if (core_.scatter(response_sges, response.first(response_bytes))) return response_bytes;
  return drop("its response cannot be written");
}

}  // namespace mana::sim::pci

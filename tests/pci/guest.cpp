// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/pci/guest.h"

#include <algorithm>

namespace mana::test {
namespace {

template <class Address>
Address backwards(Address address) {
  std::ranges::reverse(address);
  return address;
}

}  // namespace

Guest::Guest(Rack& rack, uint8_t number, uint32_t clock_divisor)
    : function({memory, *this, *this, rack.network, rack.clock, clock_divisor, number}),
      mac{2, 0, 0, 0, number, 1},
      gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, number},
      rack_(rack) {
  memory->map(kRam, kRamBytes);
}

uint32_t Guest::tell_mailbox(const pci::Mailbox& message) {
  const auto words = object_of<std::array<uint32_t, 8>>(bytes_of(message));
  for (size_t i = 0; i < words.size(); ++i) store(0x1000 + 4 * i, words[i]);
  uint32_t header = 0;
  function.read(0x1000 + 28, std::as_writable_bytes(std::span(&header, 1)));
  return header;
}

void Guest::establish_channel() {
  pci::Mailbox message{.header = 1};
  uint8_t(*number)[6] = message.page_numbers;
  for (Ring* queue : {&channel_events, &channel_completions, &responses, &requests}) {
    *queue = {allocate(4096)};
    const uint64_t page_number = queue->address >> 12;
    std::memcpy(*number++, &page_number, 6);
  }
  if (tell_mailbox(message) != 0x81) throw std::runtime_error("no channel: " + violations);
  const std::vector settings = poll<pci::Eqe>(channel_events);
  for (Ring* queue : {&channel_events, &channel_completions, &responses, &requests}) {
    queue->page = settings.at(0).subject >> 16;
  }
  channel_events.id = settings.at(0).subject & 0xffff;
  channel_completions.id = settings.at(1).subject & 0xff'ffff;
  responses.id = settings.at(2).subject & 0xff'ffff;
  requests.id = settings.at(3).subject & 0xff'ffff;
  physical_key = settings.at(9).subject & 0xff'ffff;
  awaits_response_ = false;
}

void Guest::ring(const Ring& queue, uint32_t doorbell, uint32_t word) {
  store(0x10000 + uint64_t{queue.page} * 4096 + doorbell, uint64_t{word} << 32 | queue.id);
}

void Guest::arm(const Ring& queue, uint32_t doorbell, uint32_t entry_bytes) {
  ring(queue, doorbell, 1u << 31 | (queue.position + 4096) % (8 * 4096) / entry_bytes);
}

uint64_t Guest::allocate(uint32_t size_bytes) {
  return std::exchange(next_free_, next_free_ + (size_bytes + 4095) / 4096 * 4096);
}

gdma::Sge Guest::buffer(const Bytes& contents) {
  const uint64_t address = allocate(contents.size());
  memory->put(address, contents);
  return {address, physical_key, static_cast<uint32_t>(contents.size())};
}

void Guest::post(Ring& queue, uint32_t doorbell, const std::vector<gdma::Sge>& sges,
                 std::vector<uint32_t> oob, uint32_t flags) {
  std::vector<uint32_t> words = std::move(oob);
  words.insert(words.begin(), {0, static_cast<uint32_t>(flags | words.size() << 8 | sges.size())});
  for (const auto& [address, key, length] : sges) {
    words.insert(words.end(), {uint32_t(address), uint32_t(address >> 32), key, length});
  }
  words.resize((words.size() + 7) / 8 * 8);
  for (const uint32_t word : words) {
    memory->put(queue.address + queue.position % 4096, bytes_of(word));
    queue.position += sizeof word;
  }
  ring(queue, doorbell, queue.position);
}

pci::RequestHeader Guest::header_for(uint32_t code, size_t body_bytes) {
  return {
      .request = {0, code, 3, 7, static_cast<uint32_t>(sizeof(pci::RequestHeader) + body_bytes)},
      .response = {0, code, 1, 0, 512},
      .device = {pci::DeviceType::kRdma}};
}

std::optional<Guest::Answer> Guest::send(const pci::RequestHeader& header, const Bytes& body) {
  memory->put(request_buffer_, bytes_of(header));
  memory->put(request_buffer_ + sizeof header, body);
  if (!std::exchange(awaits_response_, true)) {
    post(responses, kRq, {{response_buffer_, physical_key, 4096}});
  }
  post(requests, kSq, {{request_buffer_, physical_key, uint32_t(sizeof header + body.size())}},
       {0, 0, 0, 0, 0, 0});
  rack_.settle();
  const std::vector cqes = poll<pci::ChannelCqe>(channel_completions);
  if (cqes.size() != 2 || cqes[1].length != header.response.size_bytes) return std::nullopt;
  awaits_response_ = false;
  const Bytes response = memory->get(response_buffer_, cqes[1].length);
  return Answer{object_of<pci::ResponseHeader>(response).status,
                {response.begin() + sizeof(pci::ResponseHeader), response.end()}};
}

Ring Guest::make_ring(uint32_t size_bytes) {
  const uint64_t address = allocate(size_bytes);
  const uint32_t pages = (size_bytes + 4095) / 4096;
  pci::CreateDmaRegion request{.length = size_bytes, .total_pages = pages, .listed_pages = pages};
  for (uint32_t i = 0; i < pages; ++i) request.pages[i] = address + i * 4096;
  return {.address = address, .region = make(request), .page = page};
}

void Guest::probe() {
  page = get(pci::RegisterDevice{}).doorbell_page;
  events = make_ring();
  events.id = get(pci::CreateQueue{.type = pci::QueueType::kEvent,
                                   .doorbell_page = page,
                                   .region = events.region,
                                   .size_bytes = 4096,
                                   .vector = 1})
                  .id;
  adapter = make(pci::OpenRdma{.fatal_event_queue = events.id, .features = 2});
  make(pci::ConfigureMac{adapter, pci::AddressChange::kAdd, backwards(mac)});
  make(pci::ConfigureGid{adapter, pci::AddressChange::kAdd, 1, backwards(gid)});
  pd = make(pci::CreatePd{pci::CreatePd::kAllowPhysical});
}

Guest::Lane Guest::make_lane(uint64_t vport, pci::QueueType type) {
  make(pci::ConfigureTransmit{.vport = vport, .doorbell_page = page});
  Lane lane{make_ring(), make_ring()};
  const auto made = get(pci::CreateWorkQueue{vport, type, 0, lane.requests.region,
                                             lane.completions.region, 4096, 4096, 0, events.id});
  lane.requests.id = made.wq_id;
  lane.completions.id = made.cq_id;
  lane.handle = made.handle;
  if (type == pci::QueueType::kRecv) {
    make(pci::ConfigureReceive{
        .vport = vport, .enable = 1, .sets_default_queue = 1, .default_queue = lane.handle});
  }
  return lane;
}

Guest::Qp Guest::start_qp(uint32_t send_ring_bytes) {
  Qp qp{make_ring(send_ring_bytes), make_ring(), make_ring(),
        get(pci::CreateMr{pd, pci::CreateMr::Type::kPhysical}).lkey};
  qp.completions.id = get(pci::CreateCq{adapter, qp.completions.region, events.id, page}).id;
  return qp;
}

Guest::Qp Guest::make_gsi_qp() {
  Qp qp = start_qp(4096);
  const auto made = get(pci::CreateUdQp{{adapter, pd, qp.completions.id, qp.completions.id},
                                        qp.sends.region,
                                        qp.receives.region,
                                        pci::CreateUdQp::Type::kGsi,
                                        {page, 16, 16, 2, 1}});
  qp.sends.id = made.send_id;
  qp.receives.id = made.recv_id;
  make(pci::ModifyQp{adapter, made.handle, pci::ModifyQp::kState, 1});
  return qp;
}

Guest::Qp Guest::make_rc_qp() {
  Qp qp = start_qp(4096 + 16);
  memory->put(qp.sends.address + 4096, hex("524c424b 10000000"));  // the rollback area
  const auto made =
      get(pci::CreateRcQp{.parents = {adapter, pd, qp.completions.id, qp.completions.id},
                          .send_region = qp.sends.region,
                          .responder_region = make_ring().region,
                          .read_region = make_ring().region,
                          .recv_region = qp.receives.region,
                          .flags = pci::CreateRcQp::kNoMmq,
                          .sizes = {page, 16, 16, 2, 1}});
  qp.sends.id = made.send_id;
  qp.receives.id = made.recv_id;
  make(pci::ModifyQp{adapter, made.handle, pci::ModifyQp::kState, 1});
  return qp;
}

void Guest::connect(const Qp& qp, const Guest& peer, uint32_t peer_qp) {
  using enum pci::ModifyQp::Attribute;
  make(pci::ModifyQp{
      .adapter = adapter,
      .qp = qp.receives.id,
      .mask = kState | kPath | kMtu | kDestQp | kRqPsn,
      .state = 2,
      .mtu = 3,
      .dest_qp = peer_qp,
      .path = {backwards(gid), backwards(peer.gid), backwards(mac), backwards(peer.mac)}});
  make(pci::ModifyQp{adapter, qp.receives.id, kState | kSqPsn, 3});
}

Guest& Rack::boot(uint32_t clock_divisor) {
  Guest& guest = guests.emplace_back(*this, guests.size() + 1, clock_divisor);
  guest.establish_channel();
  guest.probe();
  return guest;
}

void Rack::settle() {
  const auto is_due = [this](const Guest& guest) {
    return guest.function.next_deadline().value_or(sim::Time::max()) <= clock.now();
  };
  for (int steps = 0; std::ranges::any_of(guests, is_due); ++steps) {
    if (steps == 1'000'000) throw std::runtime_error("the device never comes to rest");
    for (Guest& guest : guests) guest.function.run();
  }
}

}  // namespace mana::test

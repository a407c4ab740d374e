// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A guest that sends the PCI function anything, after its drivers have set it up properly.
#include "sim/adapter/frame.h"
#include "tests/fuzz/input.h"
#include "tests/pci/guest.h"

namespace mana::test {
namespace {

class Vandal {
 public:
  explicit Vandal(Input& input) : input_(input) {
    guest_.connect(rc_, guest_, rc_.receives.id);
    guest_.connect(gsi_, guest_, 1);
  }

  void act() {
    const uint32_t action = input_.below(16);
    if (action < 7) {
      command();
    } else if (action < 10) {
      transmit();
    } else if (action < 12) {
      guest_.post(*input_.pick({&in_.requests, &rc_.receives, &gsi_.receives}), kRq, {sge()});
    } else if (action < 13) {
      guest_.ring(ring(), input_.around(input_.pick({kSq, kRq, kCq, kEq})) % 4096,
                  input_.around(ring().position, 2));
    } else if (action < 14) {
      guest_.memory->put(ring().address + 4 * input_.below(64), bytes_of(input_.take<uint32_t>()));
    } else if (action < 15 || !input_.one_in(4)) {
      rack_.clock.advance(std::chrono::milliseconds(input_.below(256)));
    } else {
      guest_.store(input_.around(0x1000 + 4 * input_.below(8)) % pci::kRegisterBarBytes,
                   input_.around(1u));
    }
    rack_.settle();
  }

  // Whatever came before, a driver that starts afresh finds a working device.
  void start_afresh() {
    guest_.function.reset();
    guest_.memory->map(Guest::kRam, Guest::kRamBytes);
    guest_.violations.clear();
    guest_.establish_channel();
    guest_.probe();
    require(guest_.violations.empty(), "the device did not recover");
  }

 private:
  Ring& ring() {
    return *input_.pick({&out_.requests, &out_.completions, &in_.requests, &in_.completions,
                         &rc_.sends, &rc_.receives, &rc_.completions, &gsi_.receives,
                         &guest_.events, &guest_.requests, &guest_.responses});
  }

  gdma::Sge sge() {
    return {input_.around(buffer_), input_.around(input_.pick({guest_.physical_key, rc_.key})),
            input_.around(2048u)};
  }

  // Spoils a request that could succeed.
  template <class Request>
  void spoil(const Request& request) {
    Bytes body = bytes_of(request);
    body.resize(std::min<size_t>(body.size(), 160));
    for (uint32_t i = input_.below(3); i > 0 && body.size() >= 4; --i) {
      const size_t at = 4 * input_.below(body.size() / 4);
      uint32_t word = 0;
      std::memcpy(&word, &body[at], sizeof word);
      word = input_.around(word, 1);
      std::memcpy(&body[at], &word, sizeof word);
    }
    body.resize(input_.around(body.size(), 16) % 4056);
    pci::RequestHeader header =
        Guest::header_for(input_.around(Request::kCommand.code, 16), body.size());
    header.request.version = input_.around<uint16_t>(3);
    header.response.size_bytes = input_.around(64u, 16);
    guest_.send(header, body);
  }

  void command() {
    using namespace pci;
    const uint64_t rdma = guest_.adapter;
    const uint64_t pd = guest_.pd;
    const uint64_t region = spare_.region + input_.below(4);
    const uint32_t events = guest_.events.id;
    const uint32_t qp = input_.pick({rc_.receives.id, 1u});
    const QpParents parents{rdma, pd, rc_.completions.id, gsi_.completions.id};
    const QpSizes sizes{guest_.page, 4, 4, 1, 1};
    const QueueType type = input_.pick({QueueType::kSend, QueueType::kRecv});
    const uint64_t lane = input_.pick({out_.handle, in_.handle});
    // clang-format off
    switch (input_.below(24)) {
      case 0: return spoil(CreateDmaRegion{4096, 0, 0, 1, 1, {buffer_}});
      case 1: return spoil(CreateDmaRegion{8192, 0, 0, 2, 1, {buffer_}});
      case 2: return spoil(AddPages{region, 1, 0, {buffer_}});
      case 3: return spoil(DestroyDmaRegion{region});
      case 4: return spoil(CreateQueue{QueueType::kEvent, 0, 0, guest_.page, region, 0, 4096});
      case 5: return spoil(DisableQueue{QueueType::kEvent, events});
      case 6: return spoil(TestEventQueue{events});
      case 7: return spoil(CreateMr{pd, CreateMr::Type(input_.below(8)), 0, region, 0, 15, 0, 64});
      case 8: return spoil(DestroyMr{rc_.key});
      case 9: return spoil(AllocateDeviceMemory{4096, 64});
      case 10: return spoil(CreateCq{rdma, region, events, guest_.page});
      case 11: return spoil(DestroyCq{rdma, ring().id});
      case 12: return spoil(CreateUdQp{parents, region, region, CreateUdQp::Type::kGsi, sizes});
      case 13: return spoil(CreateUcQp{parents, region, region, region, 0, sizes});
      case 14: return spoil(CreateRcQp{parents, region, region, 0, region, region, {}, 2, sizes});
      case 15: return spoil(DestroyConnectedQp{rdma, qp});
      case 16: return spoil(ModifyQp{rdma, qp, ModifyQp::kState, input_.below(8)});
      case 17: return spoil(CreateWorkQueue{2, type, 0, region, region, 4096, 4096, 0, events});
      case 18: return spoil(DestroyWorkQueue{type, 0, lane});
      case 19: return spoil(FenceRecvQueue{lane});
      case 20: return spoil(ConfigureReceive{2, 0, 0, 1, 0, 1, {}, lane});
      case 21: return spoil(ConfigureGid{rdma, AddressChange::kRemove});
      case 22: return spoil(FreeRange{kDoorbellPageResource, 1, guest_.page});
      default: return spoil(DeregisterDevice{});
    }
    // clang-format on
  }

  // A RoCE frame for the adapter or for the second port, with any offloads.
  void transmit() {
    const pci::Frame payload(input_.pick({0, 5, 1024}));
    sim::Packet packet{.route = {guest_.gid, guest_.gid, guest_.mac, guest_.mac},
                       .transport = input_.pick({sim::Transport::kRc, sim::Transport::kUd}),
                       .operation = sim::Operation(input_.below(32)),
                       .dest_qp = input_.pick({rc_.receives.id, 1u}),
                       .psn = input_.below(4),
                       .remote_address = input_.around(buffer_),
                       .rkey = input_.around(rc_.key),
                       .dma_length = input_.around<uint32_t>(payload.size()),
                       .qkey = 0x8001'0000,
                       .payload = payload};
    packet.route.dest_mac[5] += input_.one_in(4);
    packet.route.source_gid[0] ^= input_.one_in(4);  // makes it IPv6
    pci::Frame frame;
    sim::serialize_frame(packet, frame);
    if (input_.one_in(4)) frame[input_.below(58)] = input_.take<std::byte>();
    frame.resize(input_.around(frame.size()) % 4096);
    (void)sim::parse_frame(frame);

    const auto* start = reinterpret_cast<const uint8_t*>(frame.data());
    guest_.memory->put(buffer_, {start, start + frame.size()});
    const bool offloads = input_.one_in(2);
    guest_.post(
        out_.requests, kSq,
        {input_.one_in(16) ? sge()
                           : gdma::Sge{buffer_, guest_.physical_key, uint32_t(frame.size())}},
        {offloads ? input_.take<uint8_t>() : 0u, input_.around(input_.pick({34u, 54u}))},
        offloads && input_.one_in(2) ? input_.around(100u) << 16 | 1 << 11 : 0);
  }

  Input& input_;
  Rack rack_;
  Guest& guest_ = rack_.boot();
  Guest::Lane out_ = guest_.make_lane(2, pci::QueueType::kSend);
  Guest::Lane in_ = guest_.make_lane(2, pci::QueueType::kRecv);
  Guest::Qp rc_ = guest_.make_rc_qp();
  Guest::Qp gsi_ = guest_.make_gsi_qp();
  Ring spare_ = guest_.make_ring();
  uint64_t buffer_ = guest_.allocate(8192);
};

}  // namespace

void fuzz(Input& input) {
  Vandal vandal(input);
  while (!input.empty()) vandal.act();
  vandal.start_afresh();
}

}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A network that sends anything, among the honest traffic of two programs.
#include <array>

#include "sim/adapter/frame.h"
#include "tests/fuzz/stage.h"

namespace mana::test {
namespace {

constexpr std::array<std::byte, 4200> kPayload{};

// `ahead` is its place in a batch.
sim::Packet forge(Stage& stage, const Program& victim, uint32_t ahead, Input& input) {
  using enum sim::Transport;
  const sim::QpStatus status = victim.status();
  const auto operation = sim::Operation(input.below(32));
  const bool reply =
      operation >= sim::Operation::kReadResponseFirst && operation <= sim::Operation::kAcknowledge;
  const uint32_t awaited_psn = reply ? status.acked_psn + 1 : status.expected_psn;
  const Segment target = stage.segment(victim);
  const uint32_t size = input.around(input.pick({status.mtu_bytes, 0u, target.length}));
  sim::Packet packet{.route = {Driver::kGid, Driver::kGid},
                     .transport = input.one_in(16) ? input.pick({kRc, kUc, kUd}) : status.transport,
                     .operation = operation,
                     .ack_request = input.one_in(2),
                     .dest_qp = input.one_in(32) ? status.number + 1 : status.number,
                     .psn = input.around(awaited_psn + ahead, 4),
                     .remote_address = target.address,
                     .rkey = target.key,
                     .dma_length = target.length,
                     .syndrome = input.take<uint8_t>(),
                     .qkey = input.around(0u),
                     .immediate = input.around(victim.fmr_key),
                     .payload = std::span(kPayload).first(size % kPayload.size())};
  packet.route.source_gid[10] ^= input.one_in(32);
  return packet;
}

void inject(Stage& stage, const Program& victim, Input& input) {
  std::vector<sim::Packet> packets(1 + input.below(4));
  std::vector<std::byte> frame;
  for (uint32_t i = 0; i < packets.size(); ++i) {
    packets[i] = forge(stage, victim, i, input);
    sim::serialize_frame(packets[i], frame);
  }
  stage.bed.adapter.receive(packets);
}

}  // namespace

void fuzz(Input& input) {
  Stage stage(input);
  // While honest replies are lost, requests stay open for forged ones.
  bool lossy = false;
  stage.bed.wire.drops = [&](const sim::Packet&) { return lossy; };
  stage.play([&](Program& program) {
    const uint32_t action = input.below(16);
    if (action < 6) {
      inject(stage, program, input);
    } else if (action < 9) {
      program.post(stage.work(program));
    } else if (action < 11) {
      program.post_receive(stage.receive(program));
    } else if (action < 14) {
      stage.run();
    } else if (action < 15) {
      lossy = !lossy;
      program.arm(program.status().acked_psn);
    } else {
      stage.reconnect();
    }
  });
}

}  // namespace mana::test

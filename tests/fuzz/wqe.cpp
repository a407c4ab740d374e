// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A provider that writes anything into its rings, its rollback area and its doorbells.
#include "tests/fuzz/stage.h"

namespace mana::test {
namespace {

std::function<void(Words&)> spoiler(Input& input) {
  if (!input.one_in(6)) return {};
  return [&input](Words& words) {
    uint32_t& word = words[input.below(words.size())];
    word ^= input.one_in(2) ? input.take<uint32_t>() : 1u << input.below(32);
  };
}

void post_work(Stage& stage, Program& program, Input& input) {
  Work work = stage.work(program);
  work.spoil = spoiler(input);
  work.spoil_destination = spoiler(input);
  program.post(work);
}

void scribble_on_a_ring(Program& program, Input& input) {
  const uint64_t ring = input.pick(
      {Driver::kSendRing, Driver::kReadRing, Driver::kRecvRing, Driver::kMmqRing, Driver::kCqRing});
  const uint32_t offset = 32 * input.below(127);
  const std::span bytes = input.bytes(input.below(64));
  program.memory->put(ring + offset, {bytes.begin(), bytes.end()});
}

void ring_anything(Stage& stage, Program& program, Input& input) {
  const Program& owner = input.one_in(8) ? stage.bystander : program;
  const struct {
    uint32_t offset, id, position;
  } doorbells[] = {
      {0x408, owner.ids.read, owner.next_psn - 1}, {0x800, owner.cq, 1u << 31 | 64},
      {0x000, owner.ids.send, owner.send_head},    {0x000, owner.ids.mmq, owner.mmq_head},
      {0x400, owner.ids.recv, owner.recv_head},    {0x400, owner.ids.read, owner.read_head}};
  const auto [offset, id, position] = doorbells[input.below(std::size(doorbells))];
  const uint32_t rung_offset = input.around(offset, 16);
  const uint32_t rung_id = input.around(id);
  const uint32_t further_bytes = 32 * input.around(0u, 2);
  program.ring(rung_offset, rung_id, input.around(position + further_bytes));
}

void move_rollback_area(Program& program, Input& input) {
  const uint32_t left_units = input.around(0u, 2);
  program.set_rollback(left_units, input.around(program.send_head / 32, 2));
}

void lose_packets(Stage& stage, Input& input) {
  stage.bed.wire.drops = [pattern = input.take<uint16_t>()](const sim::Packet&) mutable {
    return std::exchange(pattern, pattern >> 1) & 1;
  };
}

// The key may be in use, or gone already.
void deregister(Stage& stage, Program& program, Input& input) {
  (void)stage.bed.adapter.destroy_key(
      input.pick({program.writable_key, program.device_key, program.fmr_key, program.key}));
}

}  // namespace

void fuzz(Input& input) {
  Stage stage(input);
  stage.play([&](Program& program) {
    const uint32_t action = input.below(64);
    if (action < 20) {
      post_work(stage, program, input);
    } else if (action < 30) {
      const std::vector sges = stage.receive(program);
      program.post_receive(sges, spoiler(input));
    } else if (action < 46) {
      stage.run();
    } else if (action < 50) {
      ring_anything(stage, program, input);
    } else if (action < 53) {
      scribble_on_a_ring(program, input);
    } else if (action < 57) {
      lose_packets(stage, input);
    } else if (action < 58) {
      move_rollback_area(program, input);
    } else if (action < 59) {
      input.one_in(4) ? deregister(stage, program, input) : program.retire_all();
    } else if (action < 60 && input.one_in(4)) {
      program.memory->unmap(kUnregistered);
    } else {
      stage.reconnect();
    }
  });
}

}  // namespace mana::test

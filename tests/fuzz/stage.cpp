// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fuzz/stage.h"

#include <utility>

namespace mana::test {
namespace {

constexpr uint32_t kStagingBytes = 0x1000;
constexpr uint32_t kStagingSlotBytes = 0x100;
constexpr uint32_t kCqEntries = 64;
constexpr uint64_t kFmrIova = 0x5000'0100;

DriverOptions driver_options(Input& input) {
  using enum sim::Transport;
  const sim::Transport transport = input.pick({kRc, kRc, kRc, kUc, kUd});
  return {.transport = transport,
          .extended = transport == kRc && input.one_in(2),
          .first_psn = 0xff'fff0 + input.below(16),
          .mtu_bytes = 256u << input.below(5),
          .cq_entries = kCqEntries,
          .data_bytes = kStagingBytes,
          .attributes = {.retry_count = 7 - input.below(8),
                         .rnr_retry = 7 - input.below(8),
                         .max_rd_atomic = 16 - input.below(17)}};
}

sim::AdapterConfig adapter_options(Input& input) {
  sim::AdapterConfig config = extended_adapter();
  config.features.error_cqes = !input.one_in(8);
  config.behaviour = {.acknowledge = sim::Acknowledge(input.below(3)),
                      .progress_delay = sim::Duration(input.below(2)),
                      .mmq_delay = sim::Duration(input.below(2)),
                      .strict_cq_arming = input.one_in(2),
                      .flush_cqes = !input.one_in(2),
                      .cqs_start_armed = input.one_in(2),
                      .progress_names_send_queue = input.one_in(2),
                      .fires_without_new_cqe = !input.one_in(2)};
  return config;
}

}  // namespace

Program::Program(Testbed& bed, const DriverOptions& options)
    : Driver(bed, options),
      writable_key(register_memory(kWritable, kWritableBytes, kAllRights)),
      read_only_key(register_memory(kReadOnly, kWritableBytes, sim::kRemoteRead)),
      device_key(granted(bed.adapter.create_device_mr(
          {pd, granted(bed.adapter.create_device_memory(2048, 1)), 1024, 1024, kAllRights}))),
      fmr_key(granted(bed.adapter.create_fmr(pd, 4))),
      pages(kWritableBytes / 4096) {
  granted(bed.adapter.dma_addresses(writable_key, 0, pages));
}

void Program::check_stores() const {
  for (const SparseMemory::Store& store : memory->stores) {
    const auto within = [&](uint64_t start, uint64_t size) {
      return store.address >= start && store.address + store.size_bytes <= start + size;
    };
    require(within(kWritable, kWritableBytes) || within(kData, kStagingBytes) ||
                within(kCqRing, 64 * kCqEntries),
            "the adapter wrote outside the memory that it may write");
  }
}

Stage::Stage(Input& input)
    : options(driver_options(input)),
      bed(adapter_options(input)),
      a(bed, options),
      b(bed, options),
      bystander(bed, {.data_bytes = kStagingBytes}),
      input_(input) {
  bed.adapter.set_tracing(input.one_in(4));
  granted(bed.adapter.set_port_addresses(1, {}, {&Driver::kGid, 1}));
  bystander.connect_to(bystander);
  reconnect();
}

void Stage::play(const std::function<void(Program&)>& act) {
  while (!input_.empty()) act(input_.one_in(2) ? b : a);
  run();
  check();
}

void Stage::reconnect() {
  check();
  a.move_to(sim::QpState::kReset);
  b.move_to(sim::QpState::kReset);
  a.connect_to(b);
  b.connect_to(a);
}

Segment Stage::segment(const Program& program) {
  const uint32_t length = input_.around(input_.below(input_.pick({200u, 5000u})), 32);
  const uint32_t offset = input_.around(0u, 4);
  switch (input_.below(32)) {
    case 1:
      return {Program::kReadOnly + offset, program.read_only_key, length};
    case 2:
      return {offset, program.device_key, length};
    case 3:
    case 4:
      return {kFmrIova + offset, program.fmr_key, length};
    case 5:
      return {Program::kWritable + offset, bystander.writable_key, length};
    case 6:
      return {input_.take<uint64_t>(), input_.take<uint16_t>(), length};
    case 7:
      return {Program::kWritable + Program::kWritableBytes - length + offset, program.writable_key,
              length};
    default:
      return {Program::kWritable + offset % 0x1000, program.writable_key, length};
  }
}

std::vector<Segment> Stage::receive(const Program& program) {
  if (!input_.one_in(4)) return {{Program::kWritable, program.writable_key, 0x3000}};
  std::vector<Segment> sges(input_.below(17));
  for (Segment& sge : sges) sge = segment(program);
  return sges;
}

// Puts control data, perhaps with a byte changed, where the adapter can read it.
Segment Stage::stage_bytes(Program& program, Bytes bytes) {
  if (input_.one_in(8)) {
    uint8_t& changed = bytes[input_.below(bytes.size())];
    changed = input_.take<uint8_t>();
  }
  const uint32_t offset = staged_++ * kStagingSlotBytes % kStagingBytes;
  program.memory->put(kData + offset, bytes);
  return program.data(offset, bytes.size());
}

Work Stage::registration(Program& program) {
  PageTable table{.iova = input_.around(kFmrIova), .length = input_.around(uint64_t{0x3000})};
  for (const uint64_t page : input_.one_in(8) ? bystander.pages : program.pages) {
    table.entries.push_back(input_.around(page | 1, 32));
  }
  return {.opcode = kRegMr,
          .sges = {stage_bytes(program, table.bytes())},
          .operand = input_.around(program.fmr_key, 16)};
}

Work Stage::work(Program& program) {
  const Program& peer = peer_of(program);
  const Segment target = segment(peer);
  Work work{.remote = target.address,
            .rkey = target.key,
            .operand = input_.around(peer.fmr_key),
            .dest_qp = input_.around(peer.ids.recv),
            .qkey = input_.around(0u)};
  if (options.transport == sim::Transport::kUd) {
    work.opcode = input_.pick({kUdSend, kUdSendImm});
    work.sges = {stage_bytes(program, address_vector(Driver::kGid, Driver::kGid)),
                 segment(program)};
  } else if (options.extended && input_.one_in(4)) {
    work = input_.one_in(2) ? Work{.opcode = kLocalInv, .operand = input_.around(program.fmr_key)}
                            : registration(program);
  } else {
    work.opcode = input_.pick({kSend, kSendImm, kSendInv, kWrite, kWriteImm, kRead, kRead});
    work.sges.resize(input_.pick({1, 0, 2}));
    for (Segment& sge : work.sges) sge = segment(program);
  }
  work.signaled = !input_.one_in(2);
  work.fence = input_.one_in(4);
  work.skip_mmq_fence = input_.one_in(8);
  return work;
}

void Stage::run() {
  const bool time_passes = input_.one_in(2);
  for (uint32_t steps = 1 + input_.below(16); steps > 0; --steps) {
    if (bed.adapter.run() || !time_passes) continue;
    bed.clock.advance_to(bed.adapter.next_deadline().value_or(bed.clock.now()));
  }
}

void Stage::check() const {
  require(bystander.memory->calls == 0, "the adapter reached another program's memory");
  require(bystander.status().state == sim::QpState::kRts, "another program's QP failed");
  for (const Program* program : {&a, &b}) {
    program->check_stores();
    const sim::QpStatus status = program->status();
    require(status.state != sim::QpState::kError || !status.failure.empty(),
            "a QP failed without an explanation");
  }
}

}  // namespace mana::test

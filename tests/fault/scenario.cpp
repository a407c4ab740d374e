// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/scenario.h"

#include <fmt/format.h>

#include "tests/rig/rig.h"

namespace mana::test::fault {
namespace {

using std::chrono::microseconds;

// More than one doorbell can count.
constexpr uint32_t kDeepQueue = 300;

sim::AdapterConfig draw_adapter(Random& random, sim::Profile profile) {
  using enum sim::Acknowledge;
  sim::AdapterConfig config = default_adapter(profile);
  config.behaviour = {.acknowledge = pick(random, {kEachBurst, kEachMessage, kEachPacket}),
                      .progress_delay = microseconds(pick(random, {0, 0, 3, 200})),
                      .mmq_delay = microseconds(pick(random, {0, 2, 100})),
                      .strict_cq_arming = random.one_in(2),
                      .flush_cqes = random.one_in(2),
                      .cqs_start_armed = random.one_in(4),
                      .progress_names_send_queue = random.one_in(6),
                      .fires_without_new_cqe = !random.one_in(5)};
  config.numbering.reuse_at_once = !random.one_in(4);
  config.numbering.first_key_tag = 0xff - random.below(4);
  if (random.one_in(4)) config.limits.max_read_ring_bytes = 4096;
  if (random.one_in(2)) {
    // Ids at the top of their range, where those of send and receive queues coincide.
    config.limits.max_qp = config.limits.max_cq = 64;
    config.limits.max_mr = 256;
    config.numbering.first_send_queue = config.numbering.first_recv_queue = 0xff'ff00;
    config.numbering.first_cq = 0xff'ffc0;
    config.numbering.first_key_index = 0xff'ff00;
  }
  return config;
}

sim::WireFaults draw_wire(Random& random) {
  sim::WireFaults wire{.delay = microseconds(pick(random, {0, 1, 20})), .seed = random.next()};
  if (random.one_in(3)) return wire;
  wire.loss = pick(random, {0.0, 0.01, 0.05, 0.2});
  wire.duplication = pick(random, {0.0, 0.0, 0.1});
  wire.reordering = pick(random, {0.0, 0.02, 0.2});
  return wire;
}

ibv_qp_type draw_type(Random& random, sim::Profile profile) {
  if (profile >= sim::Profile::kProposed && random.one_in(6)) return IBV_QPT_UD;
  if (profile >= sim::Profile::kExtended && random.one_in(5)) return IBV_QPT_UC;
  return IBV_QPT_RC;
}

uint64_t builders_of(ibv_qp_type type, bool has_mmq) {
  uint64_t builders = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
  if (type != IBV_QPT_UD)
    builders |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  if (type == IBV_QPT_RC) builders |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_SEND_WITH_INV;
  if (has_mmq) builders |= IBV_QP_EX_WITH_LOCAL_INV;
  return builders;
}

EndShape draw_end(Random& random, const Scenario& scenario, ibv_qp_type type, bool deep) {
  const bool reliable = type == IBV_QPT_RC;
  const auto depth = [&] {
    return deep ? kDeepQueue : pick(random, {1u, 2u, 3u, 8u, 16u, 32u, 64u});
  };
  EndShape end{
      .qp = {.send_depth = depth(),
             .recv_depth = depth(),
             .send_sges = pick(random, {1u, 2u, 5u, type == IBV_QPT_UD ? 3u : 15u}),
             .recv_sges = pick(random, {1u, 2u, 3u, 15u}),
             .inline_bytes = pick(random, {0u, 0u, 24u, 200u}),
             .signal_all = random.one_in(8),
             .type = type},
      .send_cq = random.below(scenario.cqs.size()),
      .recv_cq = random.below(scenario.cqs.size()),
      .registers = reliable && scenario.profile == sim::Profile::kProposed && !random.one_in(4),
      .unsignaled_percent = pick(random, {0u, 50u, 90u})};
  end.has_mmq = end.registers || (reliable && scenario.extended_format);
  if (random.one_in(2)) end.qp.send_ops = builders_of(type, end.has_mmq);
  return end;
}

LinkShape draw_link(Random& random, const Scenario& scenario) {
  const ibv_qp_type type = draw_type(random, scenario.profile);
  const bool deep = random.one_in(60);
  LinkShape link{draw_end(random, scenario, type, deep), draw_end(random, scenario, type, deep)};
  uint32_t max_bytes = random.one_in(100) ? 300'000 : pick(random, {16u, 600u, 3000u, 9000u});
  if (deep) max_bytes = 16;
  if (type == IBV_QPT_UD) max_bytes = std::min(max_bytes, 1024u);
  link[0].max_message_bytes = link[1].max_message_bytes = max_bytes;
  return link;
}

// Most RC ends join it. Now and then its buffers are too short for some of their messages.
void add_srq(Random& random, Scenario& scenario) {
  const QpOptions queue{.recv_depth = pick(random, {1u, 2u, 3u, 8u, 32u}),
                        .recv_sges = pick(random, {1u, 2u, 15u})};
  uint32_t& longest = scenario.longest_shared_message_bytes;
  for (LinkShape& link : scenario.links) {
    for (EndShape& end : link) {
      if (end.qp.type != IBV_QPT_RC || random.one_in(4)) continue;
      end.uses_srq = true;
      end.qp.recv_depth = queue.recv_depth;
      longest = std::max(longest, end.max_message_bytes);
    }
  }
  if (longest == 0) return;
  const bool too_short = scenario.flaws_per_mille > 0 && random.one_in(8);
  scenario.srq = {.qp = queue, .max_message_bytes = too_short ? longest - longest / 8 : longest};
}

}  // namespace

Scenario::Scenario(Random& random)
    : profile(pick(random, {sim::Profile::kOldest, sim::Profile::kLegacy, sim::Profile::kLegacy,
                            sim::Profile::kExtended, sim::Profile::kProposed,
                            sim::Profile::kProposed, sim::Profile::kProposed})),
      extended_format(profile >= sim::Profile::kExtended && random.one_in(2)),
      adapter(draw_adapter(random, profile)),
      wire(draw_wire(random)),
      eager(random.one_in(4)),
      flaws_per_mille(pick(random, {0u, 5u, 40u})),
      mishaps_per_mille(pick(random, {0u, 5u, 30u})),
      steps(random.one_in(50) ? 1500 : random.between(20, 200)),
      cqs(random.between(1, 3)) {
  for (CqShape& cq : cqs) {
    cq = {random.one_in(2), random.one_in(4), !random.one_in(3), random.one_in(4)};
  }
  for (uint32_t count = pick(random, {1, 1, 2, 3}); count > 0; --count) {
    links.push_back(draw_link(random, *this));
  }
  if (random.one_in(3)) add_srq(random, *this);
}

std::string Scenario::describe() const {
  const sim::Behaviour& behaviour = adapter.behaviour;
  std::string text = fmt::format("profile {}, extended format {}, eager {}\n", name_of(profile),
                                 extended_format, eager);
  text += fmt::format(
      "acknowledge {}, progress delay {} ns, progress names the SQ {}, MMQ delay {} ns\n",
      int(behaviour.acknowledge), behaviour.progress_delay.count(),
      behaviour.progress_names_send_queue, behaviour.mmq_delay.count());
  text += fmt::format(
      "strict arming {}, CQs start armed {}, fires without a new CQE {}, flush CQEs {}\n",
      behaviour.strict_cq_arming, behaviour.cqs_start_armed, behaviour.fires_without_new_cqe,
      behaviour.flush_cqes);
  text += fmt::format("loss {}, duplication {}, reordering {}, delay {} ns", wire.loss,
                      wire.duplication, wire.reordering, wire.delay.count());
  for (const CqShape& cq : cqs) {
    text += fmt::format("\nCQ {}: extended {}, sleeps {}, grows {}", &cq - cqs.data(), cq.extended,
                        cq.sleeps, cq.grows);
  }
  for (const LinkShape& link : links) {
    for (const EndShape& end : link) {
      text += fmt::format("\nQP of type {}: depths {} and {}, CQs {} and {}, MMQ {}, SRQ {}",
                          int(end.qp.type), end.qp.send_depth, end.qp.recv_depth, end.send_cq,
                          end.recv_cq, end.has_mmq, end.uses_srq);
    }
  }
  return text;
}

uint32_t draw_psn(Random& random) {
  const uint32_t wrap = pick(random, {1u << 24, 1u << 24, 1u << 23, random.between(64, 1u << 24)});
  return wrap - random.between(1, pick(random, {2u, 60u}));
}

// The shortest timeout, 262 us, outlasts the slowest round trip.
Path draw_path(Random& random, const Scenario& scenario) {
  return {.mtu = ibv_mtu(random.between(IBV_MTU_256, IBV_MTU_4096)),
          .timeout = uint8_t(random.between(6, 9)),
          .retry_count = uint8_t(random.one_in(8) ? random.below(7) : 7),
          .rnr_retry = uint8_t(scenario.flaws_per_mille && random.one_in(4) ? random.below(7) : 7),
          .min_rnr_timer = uint8_t(random.between(1, 8)),
          .max_reads = uint8_t(pick(random, {1, 2, 16}))};
}

}  // namespace mana::test::fault

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// All that a seed fixes before its first verb.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "sim/adapter/config.h"
#include "sim/adapter/faulty_wire.h"
#include "sim/kernel/interface/profile.h"
#include "tests/support/qp.h"
#include "tests/support/random.h"

namespace mana::test::fault {

template <class T>
T pick(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random.below(choices.size())];
}

struct CqShape {
  bool extended;         // may be polled with ibv_start_poll
  bool single_threaded;  // if extended
  bool sleeps;           // has a channel
  bool grows;            // starts small, and is resized for each QP
};

struct EndShape {
  QpOptions qp;
  uint32_t send_cq;
  uint32_t recv_cq;
  bool registers;  // its PD can hold FMRs
  bool has_mmq;
  bool uses_srq;
  uint32_t max_message_bytes;
  uint32_t unsignaled_percent;
};

// Two QPs that talk to each other.
using LinkShape = std::array<EndShape, 2>;

struct Scenario {
  explicit Scenario(Random& random);

  std::string describe() const;
  bool wire_is_faulty() const { return wire.loss + wire.reordering + wire.duplication > 0; }

  sim::Profile profile;
  bool extended_format;
  sim::AdapterConfig adapter;
  sim::WireFaults wire;
  bool eager;                  // the adapter also runs at the instant of each doorbell
  uint32_t flaws_per_mille;    // of requests that have a bad key, and receives that are too short
  uint32_t mishaps_per_mille;  // of steps that fail, reset or destroy a QP
  uint32_t steps;
  std::vector<CqShape> cqs;
  std::vector<LinkShape> links;
  std::optional<EndShape> srq;  // its depth, its SGE count and the size of its buffers
  uint32_t longest_shared_message_bytes = 0;
};

// It usually wraps soon.
uint32_t draw_psn(Random& random);
// Of one connection, without its PSNs.
Path draw_path(Random& random, const Scenario& scenario);

}  // namespace mana::test::fault

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Posting to the memory-management queue (MMQ) of an extended QP, which runs registrations and
// invalidations independently of the send queue. The send queue's lock guards it.
#pragma once

#include "providers/mana/datapath/base/work_ring.h"
#include "providers/mana/datapath/post/operands.h"
#include "providers/mana/datapath/shadow/records.h"

namespace mana {

class MmQueue {
 public:
  struct Config {
    WorkRing ring;
    const void* domain;
    const FmrKeys* fmr_keys;  // null unless the QP's PD can hold FMRs
  };

  // Where a request falls among the QP's others.
  struct Place {
    uint32_t count;  // of earlier MMQ requests
    uint32_t send_index;
    gdma::Psn next_psn;
    gdma::Ssn next_ssn;
  };

  MmQueue(const Config& config, std::span<MmRecord> records)
      : ring_(config.ring), records_(records), domain_(config.domain), fmr_keys_(config.fmr_keys) {}

  bool accepts(const ibv_send_wr& wr) const;
  // Returns the request's type.
  gdma::WqeType push(const ibv_send_wr& wr, uint32_t send_flags, const Place& place) const;
  // Takes back the newest request, which the adapter has not been told of.
  void withdraw(uint32_t count) const;

  uint64_t doorbell_value(uint32_t count) const;

 private:
  WorkRing ring_;
  Records<MmRecord> records_;
  const void* domain_;
  const FmrKeys* fmr_keys_;
};

}  // namespace mana

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Posting to the memory-management queue (MMQ) of an extended QP, which runs registrations and
// invalidations independently of the send queue. The send queue's lock guards it.
#pragma once

#include "providers/mana/datapath/base/doorbell_page.h"
#include "providers/mana/datapath/post/gate.h"
#include "providers/mana/datapath/post/operands.h"
#include "providers/mana/datapath/post/send_wqe.h"
#include "providers/mana/datapath/shadow/records.h"

namespace mana {

class MmQueue {
 public:
  struct Config {
    WorkRing ring;
    const void* domain;
    const FmrKeys* fmr_keys;  // null unless the QP's PD can hold FMRs
  };

  struct Position {
    uint32_t count = 0;        // of WQEs
    uint32_t unpublished = 0;  // requests, which includes those that needed no WQE
  };

  // Where the send queue stands, which a request in the MMQ has to name.
  struct Sends {
    uint32_t index;
    gdma::Psn next_psn;
    uint32_t next_ssn;
    bool wait_for_mmq;  // no send has been posted since the newest WQE here
    const Gate& gate;   // once it has failed, the adapter will never see the request
  };

  MmQueue(const Config& config, std::span<MmRecord> records)
      : ring_(config.ring), records_(records), domain_(config.domain), fmr_keys_(config.fmr_keys) {}

  MANA_INLINE bool accepts(const Opcode& op, const ibv_send_wr& wr) const {
    if (op.operand != Opcode::kRegion) return true;
    const FastRegion* region = fast_region_of(wr);
    return fmr_keys_ && region && region->domain == domain_ && region->state->can_register();
  }

  // A failure in the MMQ stops the whole QP at once. So a request that is not sure to succeed is
  // fenced, which lets the sends before it finish first. Returns whether it took a WQE.
  MANA_INLINE bool push(Position& at, const Opcode& op, const ibv_send_wr& wr, uint32_t flags,
                        const Sends& sends) const {
    using namespace gdma;
    ++at.unpublished;
    if (op.operand == Opcode::kRegion) {
      const FastRegion& region = *fast_region_of(wr);
      FmrState& fmr = *region.state;
      const uint32_t generation =
          sends.gate.failed() ? fmr.registration_discarded() : fmr.registration_posted();
      if (fmr.previous_in_doubt()) flags |= IBV_SEND_FENCE;
      std::byte* wqe = write(at, op, flags, sends, &fmr, generation, region.rkey);
      if (region.oob_in_sgl) set_bits(wqe + wqe_header::kOffset, wqe_header::OobInSgl::kMask);
      store_sge(wqe + kLongOobEnd, region.table);
      return true;
    }

    const uint32_t key = wr.invalidate_rkey;
    const uint32_t tag = memory_key::Tag::get(key);
    FmrState* fmr = find_fmr(key);
    const auto [generation, sure] = fmr ? fmr->invalidation_posted(tag) : FmrState::Invalidation{};
    if (MANA_UNLIKELY(!sure)) {
      // The adapter would fail the QP for a dead key. Where the application cannot know that the
      // key is dead, the request gets no WQE, and so succeeds as soon as those before it have.
      const bool dead = fmr && fmr->flushed_and_dead(tag) && !sends.gate.failed();
      if (dead && will_be_reported(at, sends)) return false;
      flags |= IBV_SEND_FENCE;
    }
    store_sge(write(at, op, flags, sends, fmr, generation, key) + kLongOobEnd, kDummySge);
    return true;
  }

  // Takes back the requests from `at` down to `earlier`, which the adapter has not been told of.
  void withdraw(const Position& at, const Position& earlier) const {
    for (uint32_t count = at.count; count != earlier.count;) {
      const MmRecord& record = records_[--count];
      if (record.registers) {
        record.fmr->registration_withdrawn();
      } else if (record.fmr) {
        record.fmr->invalidation_ended(record.generation, false);
      }
    }
  }

  void ring(DoorbellPage doorbell, const Position& at) const {
    using namespace gdma;
    doorbell.ring(doorbell::kSendQueue, doorbell::work_queue(ring_.id(), at.count * kMmqWqeBytes));
  }

 private:
  // The end of an unsignaled request shows only in the CQE of a later one.
  bool will_be_reported(const Position& at, const Sends& sends) const {
    return !sends.wait_for_mmq || records_[at.count - 1].signaled;
  }

  // Null unless the key's index is that of an FMR in this QP's PD.
  MANA_INLINE FmrState* find_fmr(uint32_t key) const {
    FmrState* fmr = fmr_keys_ ? fmr_keys_->find(key) : nullptr;
    return fmr && fmr->domain() == domain_ ? fmr : nullptr;
  }

  // Writes the record, and all of the WQE but its SGE. A fence goes into the header, where it means
  // "wait for the send queue".
  MANA_INLINE std::byte* write(Position& at, const Opcode& op, uint32_t flags, const Sends& sends,
                               FmrState* fmr, uint32_t generation, uint32_t key) const {
    using namespace gdma;
    constexpr uint32_t kHeader = wqe_header::Sges::put(1) | wqe_header::Oob::put(OobSize::kLong);
    constexpr uint32_t kFences = wqe_header::Fence::kMask | wqe_header::FenceExtended::kMask;
    const bool fenced = flags & IBV_SEND_FENCE;
    records_[at.count] = {.fmr = fmr,
                          .generation = generation,
                          .send_index = sends.index,
                          .prior_psn = sends.next_psn - 1,
                          .registers = op.operand == Opcode::kRegion,
                          .fenced = fenced,
                          .signaled = bool(flags & IBV_SEND_SIGNALED)};
    std::byte* wqe = ring_.at(at.count++ * kMmqWqeBytes);
    store(wqe, word_pair(wqe_prefix::Generation1::kMask, fenced ? kHeader | kFences : kHeader));
    store(wqe + send_request::kOffset, request_word(op, flags & IBV_SEND_SIGNALED, Fsn(at.count)));
    store(wqe + send_oob::kSsn, sends.next_ssn);
    store_slot(wqe + send_oob::kOperand, key, 0);
    store_slot(wqe + send_oob::kExtension, word_pair(0, sends.next_psn.raw()), 0);
    return wqe;
  }

  WorkRing ring_;
  Records<MmRecord> records_;
  const void* domain_;
  const FmrKeys* fmr_keys_;
};

}  // namespace mana

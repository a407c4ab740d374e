// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Posting to the memory-management queue (MMQ) of an extended QP, which runs registrations and
// invalidations independently of the send queue. The send queue's lock guards it.
#pragma once

#include "gdma/doorbell.h"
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

  // Where a request falls among the QP's others.
  struct Place {
    uint32_t count;  // of earlier MMQ requests
    uint32_t send_index;
    uint32_t request;  // as in its SendRecord
    gdma::Psn next_psn;
    uint32_t next_ssn;
  };

  MmQueue(const Config& config, std::span<MmRecord> records)
      : ring_(config.ring), records_(records), domain_(config.domain), fmr_keys_(config.fmr_keys) {}

  MANA_INLINE bool can_register(const FastRegion* region) const {
    return fmr_keys_ && region && region->domain == domain_ && region->state->can_register();
  }

  // Null unless the key's index is that of an FMR in this QP's PD.
  MANA_INLINE FmrState* find_fmr(uint32_t key) const {
    FmrState* fmr = fmr_keys_ ? fmr_keys_->find(key) : nullptr;
    return fmr && fmr->domain() == domain_ ? fmr : nullptr;
  }

  // The FMR's state, if there is one, has been told of the request and has given `generation`.
  template <gdma::WqeType kType>
  MANA_INLINE void push(const ibv_send_wr& wr, const Place& place, FmrState* fmr,
                        uint32_t generation) const {
    using namespace gdma;
    MmRecord& record = records_[place.count];
    record.fmr = fmr;
    record.generation = generation;
    record.send_index = place.send_index;
    record.request = place.request;
    std::byte* wqe = ring_.at(place.count * kMmqWqeBytes);
    store_common(wqe, place);

    if constexpr (kType == WqeType::kRegMr) {
      const FastRegion& region = *fast_region_of(wr);
      if (region.oob_in_sgl) set_bits(wqe + wqe_header::kOffset, wqe_header::OobInSgl::kMask);
      store(wqe + send_oob::kOperand, region.rkey);
      store_sge(wqe + kLongOobEnd, region.table);
    } else {
      store(wqe + send_oob::kOperand, wr.invalidate_rkey);
      store_sge(wqe + kLongOobEnd, kDummySge);
    }
  }

  // Takes back the newest request, which the adapter has not been told of.
  void withdraw(uint32_t count) const {
    const MmRecord& record = records_[count];
    if (record.registers()) {
      record.fmr->registration_withdrawn();
    } else if (record.fmr) {
      record.fmr->invalidation_ended(record.generation, false);
    }
  }

  uint64_t doorbell_value(uint32_t count) const {
    return gdma::doorbell::work_queue(ring_.id(), count * gdma::kMmqWqeBytes);
  }

 private:
  // A fence goes into the header, as "wait for the send queue".
  static MANA_INLINE void store_common(std::byte* wqe, const Place& place) {
    using namespace gdma;
    constexpr uint32_t kHeader = wqe_header::Sges::put(1) | wqe_header::Oob::put(OobSize::kLong);
    constexpr uint32_t kFences = wqe_header::Fence::kMask | wqe_header::FenceExtended::kMask;
    store(wqe, wqe_prefix::Generation1::put(true));
    store(wqe + wqe_header::kOffset,
          send_request::Fence::get(place.request) ? kHeader | kFences : kHeader);
    store(wqe + send_request::kOffset,
          Fsn(place.count + 1).top_bits() |
              (place.request & (send_request::Type::kMask | send_request::Signaled::kMask)));
    store(wqe + send_oob::kSsn, place.next_ssn);
    clear_slot(wqe + send_oob::kOperand);
    clear_slot(wqe + send_oob::kExtension);
    store(wqe + send_oob::kOtherSerial, place.next_psn.raw());
  }

  WorkRing ring_;
  Records<MmRecord> records_;
  const void* domain_;
  const FmrKeys* fmr_keys_;
};

}  // namespace mana

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/post/mm_queue.h"

#include "gdma/doorbell.h"
#include "providers/mana/datapath/post/send_wqe.h"

namespace mana {

bool MmQueue::accepts(const ibv_send_wr& wr) const {
  if (wr.opcode == IBV_WR_LOCAL_INV) return true;
  const FastRegion* region = fast_region_of(wr);
  return fmr_keys_ && region && region->domain == domain_ && region->state->can_register();
}

gdma::WqeType MmQueue::push(const ibv_send_wr& wr, uint32_t send_flags, const Place& place) const {
  using namespace gdma;
  const bool registers = wr.opcode == MANADV_WR_REG_FMR;
  const bool fenced = send_flags & IBV_SEND_FENCE;
  const WqeType type = registers ? WqeType::kRegMr : WqeType::kLocalInv;
  std::byte* wqe = ring_.at(place.count * kMmqWqeBytes);
  uint32_t header = wqe_header::Sges::put(1) | wqe_header::Oob::put(OobSize::kLong) |
                    (fenced ? wqe_header::Fence::kMask | wqe_header::FenceExtended::kMask : 0);
  uint32_t key = wr.invalidate_rkey;
  FmrState* fmr = nullptr;
  uint32_t generation = 0;

  if (registers) {
    const FastRegion& region = *fast_region_of(wr);
    header |= wqe_header::OobInSgl::put(region.oob_in_sgl);
    key = region.rkey;
    store_sge(wqe + kLongOobEnd, region.table);
    fmr = region.state;
    generation = fmr->registration_posted();
  } else {
    store_sge(wqe + kLongOobEnd, kDummySge);
    fmr = fmr_keys_ ? fmr_keys_->find(key) : nullptr;
    if (fmr) {
      generation = fmr->generation_of_tag(memory_key::Tag::get(key));
      fmr->invalidation_posted(generation);
    }
  }

  const uint32_t request = Fsn(place.count + 1).top_bits() | send_request::Type::put(type) |
                           request_flags(send_flags & IBV_SEND_SIGNALED);
  send_wqe::store_head(wqe, word_pair(wqe_prefix::Generation1::put(true), header), request,
                       place.next_ssn.raw());
  store_slot(wqe + send_oob::kOperand, key, 0);
  store_slot(wqe + send_oob::kExtension, word_pair(0, place.next_psn.raw()), 0);
  records_[place.count] = {.fmr = fmr,
                           .generation = generation,
                           .send_index = place.send_index,
                           .prior_psn = place.next_psn - 1,
                           .registers = registers,
                           .fenced = fenced};
  return type;
}

void MmQueue::withdraw(uint32_t count) const {
  const MmRecord& record = records_[count];
  if (record.registers) {
    record.fmr->registration_withdrawn();
  } else if (record.fmr) {
    record.fmr->invalidation_ended(record.generation, false);
  }
}

uint64_t MmQueue::doorbell_value(uint32_t count) const {
  return gdma::doorbell::work_queue(ring_.id(), count * gdma::kMmqWqeBytes);
}

}  // namespace mana

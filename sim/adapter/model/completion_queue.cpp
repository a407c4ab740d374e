// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/completion_queue.h"

#include <algorithm>
#include <utility>

namespace mana::sim {

// The first lap has owner 1, so that a zeroed ring reads as empty.
CompletionQueue::CompletionQueue(uint32_t id, CqRequest spec, const Behaviour& behaviour)
    : id_(id),
      spec_(std::move(spec)),
      behaviour_(behaviour),
      producer_(spec_.entries),
      rung_at_(producer_),
      armed_(behaviour.cqs_start_armed) {}

uint64_t CompletionQueue::claim_slot(gdma::Cqe& cqe) {
  cqe.trailer |= gdma::cqe_trailer::Owner::put(producer_ / spec_.entries % gdma::kOwnerLaps);
  return spec_.address + producer_++ % spec_.entries * gdma::kCqeBytes;
}

bool CompletionQueue::take_arm() {
  has_unannounced_cqe_ = !armed_;
  return std::exchange(armed_, false);
}

bool CompletionQueue::arm(uint32_t index, bool armed) {
  const uint32_t circle = spec_.entries * gdma::kOwnerLaps;
  const uint32_t behind = (producer_ - index) % circle;
  rung_at_ = producer_;
  if (!armed) {
    armed_ = false;
    last_armed_index_.reset();
    return false;
  }
  const bool repeated = std::exchange(last_armed_index_, index) == index;
  if (behaviour_.strict_cq_arming && (repeated || behind > circle / 2)) return false;
  const bool fires = behind >= 1 && behind <= spec_.entries &&
                     (has_unannounced_cqe_ || behaviour_.fires_without_new_cqe);
  if (fires) has_unannounced_cqe_ = false;
  armed_ = !fires;
  return fires;
}

void CompletionQueue::note_report(uint32_t qp_number, uint64_t serial) {
  reports_.push({qp_number, serial, producer_});
}

std::optional<CompletionQueue::Report> CompletionQueue::take_overwritten_report() {
  if (reports_.empty() || producer_ - reports_.front().index <= 2 * spec_.entries) {
    return std::nullopt;
  }
  const Report report = reports_.front();
  reports_.pop();
  return report;
}

void CqeWriter::add(CompletionQueue& cq, uint32_t qp_number, gdma::Cqe cqe) {
  const uint64_t address = cq.claim_slot(cqe);
  entries_.push_back({cqe, cq.spec().memory.get(), address, qp_number});
  if (cq.take_arm()) add_event(cq.id());
}

void CqeWriter::flush(Events& events, std::vector<Loss>& losses) {
  constexpr uint32_t kOwnerByte = gdma::kCqeBytes - 1;
  constexpr size_t kBatch = Memory::kMaxPieces / 2;
  for (size_t next = 0; next < entries_.size();) {
    for (const size_t end = std::min(entries_.size(), next + kBatch); next < end; ++next) {
      const Entry& entry = entries_[next];
      const std::span bytes = std::as_bytes(std::span(&entry.cqe, 1));
      scatter_.set_label(next);
      scatter_.add(*entry.memory, entry.address, bytes.first(kOwnerByte));
      scatter_.separate();
      scatter_.add(*entry.memory, entry.address + kOwnerByte, bytes.last(1));
      scatter_.separate();
    }
    if (const auto failure = scatter_.finish()) {
      losses.push_back({entries_[failure->label].qp_number, failure->address});
      next = failure->label + 1;
    }
  }
  entries_.clear();
  for (const uint32_t cq_id : events_) events.completion(cq_id);
  events_.clear();
}

}  // namespace mana::sim

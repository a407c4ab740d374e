// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/stress/ledger.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace mana::test {
namespace {

constexpr uint32_t kLongestBytes = 3000;
constexpr size_t kSlotBytes = kLongestBytes + 8;

void demand(bool condition, const char* rule, const ibv_wc& wc) {
  if (!condition) throw std::runtime_error(fmt::format("{}: {}", rule, to_string(wc)));
}

uint64_t fold(uint64_t digest, const ibv_wc& wc) {
  const bool has_length = wc.opcode == IBV_WC_RDMA_READ || (wc.opcode & IBV_WC_RECV);
  for (const uint64_t field : {wc.wr_id, uint64_t{wc.opcode}, uint64_t{wc.wc_flags},
                               uint64_t{has_length ? wc.byte_len : 0}})
    digest = Random(digest ^ field).next();
  return digest;
}

}  // namespace

Ledger::Ledger(const Endpoint& from, const Endpoint& to, uint64_t seed, uint64_t total)
    : from_(from),
      to_(to),
      seed_(seed),
      total_(total),
      slots_(std::max(from.qp.granted().max_send_wr, to.qp.granted().max_recv_wr) +
             2 * kLongestDraft),
      near_(from.pd.get(), slots_ * kSlotBytes),
      far_(to.pd.get(), near_.size()),
      inbox_(to.pd.get(), near_.size()) {}

Ledger::Plan Ledger::plan(uint64_t id) const {
  const ibv_qp_cap& cap = from_.qp.granted();
  Random random(Random(seed_).next() + id);
  Plan plan{.opcode = kDataOpcodes[random.below(kDataOpcodes.size())],
            .length = random.between(0, random.one_in(4) ? kLongestBytes : 100),
            .sges = random.between(0, cap.max_send_sge)};
  if (plan.sges == 0) plan.length = 0;
  // A queue full of unsignaled requests would never drain.
  if (id % std::min(cap.max_send_wr, 4U) == 0 || id + 1 == total_ || random.one_in(3))
    plan.flags |= IBV_SEND_SIGNALED;
  if (random.one_in(8)) plan.flags |= IBV_SEND_FENCE;
  if (plan.opcode != IBV_WR_RDMA_READ && plan.length <= cap.max_inline_data && random.one_in(2))
    plan.flags |= IBV_SEND_INLINE;
  return plan;
}

size_t Ledger::slot(uint64_t number) const {
  return number % slots_ * kSlotBytes;
}

Send Ledger::prepare(uint64_t id) const {
  const auto [opcode, flags, length, count] = plan(id);
  const bool is_read = opcode == IBV_WR_RDMA_READ;
  fill((is_read ? far_ : near_).bytes(slot(id), length), id);
  std::ranges::fill((is_read ? near_ : far_).bytes(slot(id), kSlotBytes), kBlank);

  Sges sges;
  for (size_t i = 0; i < count; ++i) {
    const size_t start = length * i / count;
    sges.push_back(near_.sge(slot(id) + start, length * (i + 1) / count - start));
  }
  Send request = wr::any(opcode, id, std::move(sges), far_.remote(slot(id)));
  request.wr.send_flags = flags;
  request.wr.imm_data = static_cast<uint32_t>(id);
  return request;
}

std::vector<Send> Ledger::draft(size_t most) const {
  std::vector<Send> chain;
  for (uint64_t id = accepted_; id < total_ && chain.size() < std::min(most, kLongestDraft); ++id)
    chain.push_back(prepare(id));
  return chain;
}

void Ledger::accept(size_t count) {
  for (; count; --count, ++accepted_) {
    const Plan accepted = plan(accepted_);
    if (consumes_receive(accepted.opcode)) awaited_.push_back(accepted_);
    if (accepted.flags & IBV_SEND_INLINE)
      std::ranges::fill(near_.bytes(slot(accepted_), accepted.length), kBlank);
  }
  if (accepted_ - retired_ > from_.qp.granted().max_send_wr + kLongestDraft)
    throw std::runtime_error("the send queue accepted more than its depth");
}

void Ledger::refuse(size_t count) const {
  if (accepted_ - retired_ + count <= from_.qp.granted().max_send_wr)
    throw std::runtime_error(fmt::format("ENOMEM with only {} outstanding", accepted_ - retired_));
}

void Ledger::refill_receives() {
  std::vector<Recv> chain;
  for (; receives_posted_ - receives_done_ < to_.qp.granted().max_recv_wr; ++receives_posted_) {
    const size_t start = slot(receives_posted_);
    std::ranges::fill(inbox_.bytes(start, kSlotBytes), kBlank);
    chain.push_back(wr::recv(receives_posted_,
                             {inbox_.sge(start, 50), inbox_.sge(start + 50, kSlotBytes - 50)}));
  }
  if (!chain.empty()) to_.qp.post(std::move(chain));
}

void Ledger::check_bytes(const Buffer& buffer, uint64_t number, uint64_t id) const {
  const std::span bytes = buffer.bytes(slot(number), kSlotBytes);
  const Plan moved = plan(id);
  if (!holds(bytes.first(moved.length), id) || !is_blank(bytes.subspan(moved.length)))
    throw std::runtime_error(fmt::format("{} {} moved wrong bytes", to_string(moved.opcode), id));
}

void Ledger::record_sends(const std::vector<ibv_wc>& completions) {
  for (const ibv_wc& wc : completions) {
    demand(wc.status == IBV_WC_SUCCESS && wc.qp_num == from_.qp.number(), "a failure", wc);
    demand(wc.wr_id >= retired_ && wc.wr_id < accepted_, "not outstanding", wc);
    for (; retired_ <= wc.wr_id; ++retired_) {
      const Plan done = plan(retired_);
      demand(((done.flags & IBV_SEND_SIGNALED) != 0) == (retired_ == wc.wr_id),
             "unsignaled, or ahead of a signaled request", wc);
      if (completion_opcode(done.opcode) == IBV_WC_RDMA_READ)
        check_bytes(near_, retired_, retired_);
      if (completion_opcode(done.opcode) == IBV_WC_RDMA_WRITE)
        check_bytes(far_, retired_, retired_);
    }
    demand(wc.opcode == completion_opcode(plan(wc.wr_id).opcode), "the wrong opcode", wc);
    send_digest_ = fold(send_digest_, wc);
  }
}

void Ledger::record_receives(const std::vector<ibv_wc>& completions) {
  for (const ibv_wc& wc : completions) {
    demand(wc.status == IBV_WC_SUCCESS && wc.qp_num == to_.qp.number(), "a failure", wc);
    demand(!awaited_.empty() && wc.wr_id == receives_done_, "not the next receive", wc);
    const uint64_t id = awaited_.front();
    const Plan sent = plan(id);
    demand(wc.byte_len == sent.length, "the wrong length", wc);
    demand(sent.opcode == IBV_WR_SEND || wc.imm_data == static_cast<uint32_t>(id),
           "the wrong immediate", wc);
    if (sent.opcode != IBV_WR_RDMA_WRITE_WITH_IMM) check_bytes(inbox_, receives_done_, id);
    awaited_.pop_front();
    ++receives_done_;
    receive_digest_ = fold(receive_digest_, wc);
  }
}

}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/shared_buffers.h"

#include <algorithm>

#include "tests/support/print.h"

namespace mana::test::fault {

// No later buffer may be larger than the first.
SharedBuffers::SharedBuffers(const Planner::Setting& setting, uint32_t longest_message_bytes,
                             Journal& journal)
    : planner_(setting),
      journal_(journal),
      buffer_bytes_(setting.shape.max_message_bytes),
      longest_message_bytes_(longest_message_bytes),
      buffers_(1),
      srq_(setting.domain.pd.get(), setting.shape.qp.recv_depth, setting.shape.qp.recv_sges) {
  while (buffers_.back().area.size() < buffer_bytes_) buffers_.back() = planner_.plan_receive();
}

size_t SharedBuffers::post(size_t most) {
  const size_t depth = srq_.granted().max_wr;
  for (size_t count = 0; count < most; ++count) {
    Receive& buffer = buffers_.back();
    if (const int error = srq_.try_post({buffer.recv}).error) {
      expect(error == ENOMEM && open_.size() == depth, "the SRQ gave {} with {} buffers in it",
             errno_name(error), open_.size());
      return count;
    }
    journal_.note("the SRQ gets buffer {:#x}: {} bytes, bad key {}", buffer.id(),
                  buffer.area.size(), buffer.bad_key);
    if (open_.size() == depth) pass_over_oldest();
    open_.push_back(&buffer);
    buffers_.push_back(planner_.plan_receive());
  }
  return most;
}

Receive& SharedBuffers::take(const ibv_wc& wc) {
  const auto is_named = [&](const Receive* buffer) { return buffer->id() == wc.wr_id; };
  if (const auto failed = std::ranges::find_if(failed_, is_named); failed != failed_.end()) {
    expect(wc.status != IBV_WC_SUCCESS, "a newer buffer of the SRQ was taken first");
    Receive& buffer = **failed;
    failed_.erase(failed);
    return buffer;
  }
  expect(std::ranges::any_of(open_, is_named), "no such buffer is in the SRQ");
  while (!is_named(open_.front())) pass_over_oldest();
  Receive& buffer = *open_.front();
  open_.pop_front();
  return buffer;
}

void SharedBuffers::pass_over_oldest() {
  expect(can_fail(*open_.front()), "the SRQ has lost buffer {:#x}", open_.front()->id());
  failed_.push_back(open_.front());
  open_.pop_front();
}

bool SharedBuffers::can_fail(const Receive& buffer) const {
  return buffer.bad_key || buffer.area.size() < longest_message_bytes_;
}

bool SharedBuffers::surely_has_one() const {
  return std::ranges::any_of(open_, [&](const Receive* buffer) { return !can_fail(*buffer); });
}

bool SharedBuffers::one_may_have_failed() const {
  return !failed_.empty() || (!open_.empty() && can_fail(*open_.front()));
}

}  // namespace mana::test::fault

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/poller.h"

#include <utility>

namespace mana::test::fault {
namespace {

ibv_wc read_completion(ibv_cq_ex* cq) {
  ibv_wc wc{.wr_id = cq->wr_id,
            .status = cq->status,
            .vendor_err = ibv_wc_read_vendor_err(cq),
            .qp_num = ibv_wc_read_qp_num(cq)};
  if (wc.status != IBV_WC_SUCCESS) return wc;
  wc.opcode = ibv_wc_read_opcode(cq);
  wc.byte_len = ibv_wc_read_byte_len(cq);
  wc.wc_flags = ibv_wc_read_wc_flags(cq);
  wc.src_qp = ibv_wc_read_src_qp(cq);
  if (wc.wc_flags & IBV_WC_WITH_IMM) wc.imm_data = ibv_wc_read_imm_data(cq);
  if (wc.wc_flags & IBV_WC_WITH_INV) wc.invalidated_rkey = ibv_wc_read_invalidated_rkey(cq);
  return wc;
}

}  // namespace

Poller::Poller(const Device& device, const CqShape& shape, uint32_t depth)
    : shape_(shape),
      channel_(shape.sleeps ? make_channel(device) : nullptr),
      cq_(device, create(device, shape.grows ? 1 : std::max(depth, 1u))) {}

ibv_cq* Poller::create(const Device& device, uint32_t depth) {
  if (!shape_.extended)
    return ibv_create_cq(device.context(), int(depth), nullptr, channel_.get(), 0);
  ibv_cq_init_attr_ex attr{
      .cqe = depth,
      .channel = channel_.get(),
      .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM |
                  IBV_WC_EX_WITH_SRC_QP,
      .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
      .flags = shape_.single_threaded ? uint32_t{IBV_CREATE_CQ_ATTR_SINGLE_THREADED} : 0};
  extended_ = ibv_create_cq_ex(device.context(), &attr);
  return ibv_cq_ex_to_cq(extended_);
}

void Poller::make_room(uint32_t depth) {
  promised_ += depth;
  if (shape_.grows) check(ibv_resize_cq(cq_, int(promised_)), "ibv_resize_cq");
}

std::vector<ibv_wc> Poller::poll(uint32_t most, bool prefer_extended) {
  std::vector completions = extended_ && prefer_extended ? poll_extended(most) : cq_.poll(most);
  if (completions.size() < most && state_ == State::kArmed) state_ = State::kAsleep;
  return completions;
}

std::vector<ibv_wc> Poller::poll_extended(uint32_t most) {
  std::vector<ibv_wc> completions;
  ibv_poll_cq_attr attr{};
  int error = ibv_start_poll(extended_, &attr);
  while (error == 0) {
    completions.push_back(read_completion(extended_));
    if (completions.size() == most) break;
    error = ibv_next_poll(extended_);
  }
  if (!completions.empty()) ibv_end_poll(extended_);
  if (error != ENOENT) check(error, "polling an extended CQ");
  return completions;
}

void Poller::arm() {
  if (!channel_) return;
  cq_.arm();
  state_ = State::kArmed;
}

bool Poller::take_events() {
  const bool was_asleep = asleep();
  while (channel_ && try_cq_event(channel_.get())) state_ = State::kAwake;
  return was_asleep && !asleep();
}

}  // namespace mana::test::fault

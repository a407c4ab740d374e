// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// An adapter that writes anything into the provider's CQ. Whatever it says, every poll returns and
// stays in its array, and every request ends once and in order.
#include <deque>

#include "tests/fuzz/input.h"
#include "tests/rig/queues.h"
#include "tests/support/verbs.h"

namespace mana::test {
namespace {

constexpr uint32_t kDepth = 8;
constexpr uint32_t kReceiveBytes = 32;

// Its doorbell page is plain memory, and the adapter model has nothing to add.
RigOptions deaf_machine(bool extended_format) {
  sim::AdapterConfig adapter = default_adapter(sim::Profile::kProposed);
  adapter.behaviour.flush_cqes = false;
  return {.profile = sim::Profile::kProposed,
          .doorbells = Doorbells::kIgnored,
          .extended_format = extended_format,
          .trace = true,
          .adapter = adapter};
}

class Victim {
 public:
  Victim(Rig& rig, const Device& device, ibv_pd* pd, ibv_cq* cq, ibv_qp_type type)
      : qp_(device, pd, cq, cq,
            {.send_depth = kDepth, .recv_depth = kDepth, .recv_sges = 1, .type = type}),
        rings_(newest_qp_rings(rig, type)) {
    ibv_ah_attr route = route_to(qp_.address().gid, {});
    if (type == IBV_QPT_UD) ah_.reset(checked(ibv_create_ah(pd, &route), "ibv_create_ah"));
  }

  uint32_t number() const { return qp_.number(); }
  bool idle() const { return sends_.empty() && receives_.empty(); }
  void fail() const { qp_.move_to(IBV_QPS_ERR); }

  void restart(Input& input) {
    qp_.move_to(IBV_QPS_RESET);
    sends_.clear();
    receives_.clear();
    next_psn_ = 0xff'fff0 + input.below(32);
    next_fsn_ = 1;
    sent_bytes_ = received_bytes_ = 0;
    qp_.connect_to(qp_.address(), {.psn = next_psn_ & 0xff'ffff});
  }

  // No data moves, so the buffers need not exist. Not every QP takes every request.
  void post_send(uint64_t id, Input& input) {
    const uint32_t packets = 1 + input.below(3);
    Send send = wr::send(id, {{0x1000, ah_ ? 8 : 1024 * packets, 1}}).signaled(input.one_in(2));
    send.wr.opcode = input.pick({IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_LOCAL_INV});
    send.wr.wr.ud.ah = ah_.get();
    if (qp_.try_post(input.one_in(4) ? send.fenced() : send) != 0) return;
    sends_.push_back({id, (send.wr.send_flags & IBV_SEND_SIGNALED) != 0});
    const bool invalidates = send.wr.opcode == IBV_WR_LOCAL_INV;
    if (invalidates && rings_.mmq.base) {
      ++next_fsn_;
    } else {
      next_psn_ += ah_ || invalidates ? 1 : packets;
      sent_bytes_ += 64;
    }
  }

  void post_receive(uint64_t id) {
    if (qp_.try_post(wr::recv(id, {{0x1000, 64, 1}})) == 0) receives_.push_back(id);
  }

  // Close enough to the truth to get past the first checks.
  gdma::Cqe forge(Input& input) const {
    const WorkRing* ring =
        input.pick({&rings_.read, &rings_.recv, &rings_.send, &rings_.mmq, &rings_.responder});
    const uint32_t type = input.around(input.pick({7u, 3u, 8u, 1u, 34u, 2u, 4u, 5u, 6u}), 16);
    const uint32_t code = input.around(input.pick({0x162u, 0x1c7u, 0u}));
    const uint32_t back = input.below(8);
    const uint32_t detail = input.pick({0x1f00'0000u, sent_bytes_ - 64 * back, 8u});
    return {.header = type | code << 8,
            .detail = input.around(detail),
            .serial = input.around((ring == &rings_.mmq ? next_fsn_ : next_psn_) - back),
            .operand = input.around(0u),
            .wqe_start_bytes = input.around(received_bytes_ + kReceiveBytes * input.below(2)),
            .trailer = input.around(ring->name.trailer(), 16) & ~gdma::cqe_trailer::Owner::kMask};
  }

  void book(const ibv_wc& wc) {
    if (!receives_.empty() && receives_.front() == wc.wr_id) {
      receives_.pop_front();
      received_bytes_ += kReceiveBytes;
      return;
    }
    while (!sends_.empty() && sends_.front().id != wc.wr_id && !sends_.front().signaled) {
      sends_.pop_front();
    }
    require(!sends_.empty() && sends_.front().id == wc.wr_id,
            "a completion was invented, repeated or reordered");
    require(sends_.front().signaled || wc.status != IBV_WC_SUCCESS, "a silent request completed");
    sends_.pop_front();
  }

  // Accounts for the unsignaled requests before it, unless the queue is full.
  bool post_marker(uint64_t id) {
    Send marker = wr::send(id);
    marker.wr.wr.ud.ah = ah_.get();
    if (qp_.try_post(marker) != 0) return false;
    sends_.push_back({id, true});
    return true;
  }

 private:
  struct Posted {
    uint64_t id;
    bool signaled;
  };

  Qp qp_;
  QpRings rings_;
  Owned<ibv_ah, ibv_destroy_ah> ah_;
  std::deque<Posted> sends_;
  std::deque<uint64_t> receives_;
  uint32_t next_psn_ = 0;
  uint32_t next_fsn_ = 0;
  uint32_t sent_bytes_ = 0;
  uint32_t received_bytes_ = 0;
};

class Round {
 public:
  explicit Round(Input& input) : input_(input), rig_(deaf_machine(input.one_in(2))) {
    for (int i = 0; i < 2; ++i) {
      const ibv_qp_type type = input.pick({IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD});
      victims_.emplace_back(rig_, device_, pd_.get(), cq_, type).restart(input);
    }
  }

  void step() {
    Victim& victim = victims_[input_.below(2)];
    const uint32_t action = input_.below(32);
    if (action < 7) return victim.post_send(next_id_++, input_);
    if (action < 11) return victim.post_receive(next_id_++);
    if (action < 20) return push(victim.forge(input_));
    if (action < 21) return push(input_.take<gdma::Cqe>());
    if (action < 28) return void(poll(input_.below(4)));
    if (action < 30) return cq_.arm();
    if (action < 31) return victim.restart(input_);
    victim.fail();
  }

  void finish() {
    for (const Victim& victim : victims_) victim.fail();
    drain();
    if (overrun_) return;
    for (Victim& victim : victims_) require(victim.post_marker(next_id_++), "ERR took no marker");
    drain();
    for (const Victim& victim : victims_) require(victim.idle(), "a request never ended");
  }

 private:
  // Owner bits among the CQE's own look like an overrun, as does a whole ring that nobody polled.
  void push(const gdma::Cqe& cqe) {
    overrun_ |= gdma::cqe_trailer::Owner::get(cqe.trailer) != 0 || ++unread_ > ring_.entries();
    ring_.push(cqe);
  }

  // The array is on the heap and no larger than announced, where AddressSanitizer guards it.
  bool poll(uint32_t capacity) {
    std::vector<ibv_wc> completions(capacity);
    const int count = ibv_poll_cq(cq_, int(capacity), completions.data());
    require(count <= int(capacity) && (count >= 0 || overrun_), "a poll gave a wrong count");
    if (count < int(capacity)) unread_ = 0;
    for (const ibv_wc& wc : std::span(completions).first(std::max(count, 0))) {
      const auto owner = std::ranges::find(victims_, wc.qp_num, &Victim::number);
      require(owner != victims_.end(), "a completion names no QP");
      owner->book(wc);
    }
    return count > 0;
  }

  void drain() {
    while (poll(3)) {
    }
  }

  Input& input_;
  Rig rig_;
  Device device_ = rig_.open();
  Pd pd_ = make_pd(device_);
  Channel channel_ = make_channel(device_);
  Cq cq_{device_, 4 * kDepth, channel_.get()};
  CqRing ring_ = newest_cq_ring(rig_);
  std::deque<Victim> victims_;
  uint64_t next_id_ = 1;
  uint32_t unread_ = 0;
  bool overrun_ = false;
};

}  // namespace

void fuzz(Input& input) {
  Round round(input);
  while (!input.empty()) round.step();
  round.finish();
}

}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// CQEs that no sane adapter writes, and rings that overflow.
#include <set>
#include <utility>

#include "tests/scripted/script.h"

namespace mana::test {
namespace {

MANA_IN_BOTH_FORMATS(Hostile);

int poll_once(const Cq& cq) {
  ibv_wc wc{};
  return ibv_poll_cq(cq, 1, &wc);
}

TEST_P(Hostile, V95_ACqeOfAnUnknownTypeCompletesNothing) {
  Script s(GetParam());
  s.qp.post(signaled(1));
  s.qp.post(receive(2));
  for (uint32_t type = 0; type < 256; ++type) {
    if ((type >= 3 && type <= 8) || type == 34) continue;
    for (const WorkRing& ring : {s.qp.rings.send, s.qp.rings.read, s.qp.rings.recv})
      s.cq.ring.push(cqe::make(static_cast<gdma::CqeType>(type), ring.name, 0, kFirstPsn));
    ASSERT_EQ(s.cq.take(), "") << "type " << type;
  }
  s.qp.acknowledge(100);
  s.qp.deliver(0);
  EXPECT_EQ(s.cq.take(), "1 ok, 2 ok");
}

TEST_P(Hostile, V95_ACqeForAnUnknownQueueOrAnotherCqsCompletesNothing) {
  Script s(GetParam());
  PlayedCq& other_cq = s.add_cq();
  const PlayedQp& other = s.connect(s.add_qp(other_cq, other_cq));
  for (const PlayedQp* qp : {&other, &std::as_const(s.qp)}) {
    qp->post(signaled(1));
    qp->post(receive(2));
  }
  const QueueName wrong_kind{s.qp.rings.recv.name.id, true};
  for (const QueueName name : {QueueName{0, false}, QueueName{0, true}, QueueName{0xff'fffd, false},
                               wrong_kind, other.rings.read.name, other.rings.recv.name}) {
    s.cq.ring.push(cqe::psn_progress(name, kFirstPsn));
    s.cq.ring.push(cqe::received(name, 0, 8));
    s.cq.ring.push(cqe::error(name, VendorError::kRxGfid, kFirstPsn));
  }
  s.cq.ring.push(cqe::received(s.qp.rings.read.name, 0, 8));
  EXPECT_EQ(s.cq.take() + other_cq.take(), "");
  EXPECT_EQ(other.state(), IBV_QPS_RTS);
  EXPECT_EQ(s.qp.state(), IBV_QPS_RTS);
}

TEST_P(Hostile, V95_AReceiveCqeWithNoReceivePostedCompletesNothing) {
  Script s(GetParam());
  s.qp.deliver(0);
  EXPECT_EQ(s.cq.take(), "");
  s.qp.post(receive(1));
  EXPECT_EQ(s.cq.take(), "");
}

// Random in every field, but often near enough to the truth to be believed.
gdma::Cqe hostile_cqe(Random& random, const QpRings& rings) {
  constexpr uint32_t kTypes[]{1, 2, 3, 3, 4, 5, 6, 7, 7, 7, 8, 8};
  const auto word = [&](uint32_t near) {
    return random.one_in(8) ? random.below(1ull << 32) : near;
  };
  const WorkRing queues[]{rings.send, rings.responder, rings.read, rings.read,
                          rings.recv, rings.recv,      rings.mmq};
  const QueueName name = queues[random.below(std::size(queues))].name;
  const uint32_t type = random.one_in(40) ? 34 : kTypes[random.below(std::size(kTypes))];
  return {.header = word(type | random.below(0x400) << 8),
          .detail = word(random.below(1 << 29)),
          .serial = word(random.below(40) + (random.one_in(3) ? 0 : kFirstPsn - 4)),
          .operand = word(0),
          .wqe_start_bytes = word(32 * random.below(6)),
          .trailer = word(name.id | name.is_sq << 24) & ~gdma::cqe_trailer::Owner::kMask};
}

// Sends have even ids and receives odd ones, both rising.
class HostileRound {
 public:
  HostileRound(Script& script, Random& random) : s_(script), random_(random) {}

  void post() {
    const uint64_t id = next_id_ += 2;
    const Send send = s_.qp.rings.mmq.base && random_.one_in(4)
                          ? invalidation(id)
                          : signaled(id, random_.between(1, 3));
    if (s_.qp.try_post(random_.one_in(3) ? send.fenced() : send) == 0) open_[0].insert(id);
    if (s_.qp.try_post(receive(id + 1)) == 0) open_[1].insert(id + 1);
  }

  void poll(size_t most) {
    for (const ibv_wc& wc : s_.cq.poll(most)) {
      std::set<uint64_t>& open = open_[wc.wr_id % 2];
      ASSERT_FALSE(open.empty()) << wc;
      ASSERT_EQ(wc.wr_id, *open.begin()) << wc;
      ASSERT_EQ(wc.qp_num, s_.qp.number());
      open.erase(open.begin());
    }
  }

  size_t unfinished() const { return open_[0].size() + open_[1].size(); }

 private:
  Script& s_;
  Random& random_;
  uint64_t next_id_ = 0;
  std::set<uint64_t> open_[2];
};

TEST_P(Hostile, V30_V95_RandomCqesNeverInventRepeatReorderOrLoseARequest) {
  Random random;
  Script s(GetParam());
  for (int i = 0; i < 300 && !HasFailure(); ++i) {
    HostileRound round(s, random);
    for (int step = 0; step < 20; ++step) {
      round.post();
      for (uint32_t n = random.below(4); n > 0; --n)
        s.cq.ring.push(hostile_cqe(random, s.qp.rings));
      round.poll(random.between(1, 3));
    }
    s.qp.move_to(IBV_QPS_ERR);
    round.poll(64);
    EXPECT_EQ(round.unfinished(), 0u) << "round " << i;
    s.qp.move_to(IBV_QPS_RESET);
    s.connect(s.qp);
  }
}

TEST_P(Hostile, V51_AnOverrunFailsThatCqsPollsForGoodAndNoOthers) {
  for (const uint32_t extra_laps : {0, 1, 5}) {
    Script s(GetParam());
    PlayedCq& other_cq = s.add_cq();
    const PlayedQp& other = s.connect(s.add_qp(other_cq, other_cq));
    for (uint32_t i = 0; i <= (extra_laps + 1) * s.cq.ring.entries(); ++i) s.cq.ring.push({});
    for (uint32_t i = 0; i < 9 * s.cq.ring.entries(); ++i) {
      ASSERT_LT(poll_once(s.cq), 0) << extra_laps << " laps and " << i << " CQEs later";
      s.cq.ring.push({});
    }
    other.post(signaled(1));
    other.acknowledge(100);
    EXPECT_EQ(other_cq.take(), "1 ok");
  }
}

TEST_P(Hostile, V51_CompletionsReadBeforeAWrongOwnerAreDelivered) {
  Script s(GetParam());
  s.qp.post({receive(1), receive(2), receive(3)});
  s.qp.deliver(0);
  s.qp.deliver(32);
  for (uint32_t i = 0; i < s.cq.ring.entries(); ++i) s.cq.ring.skip();
  s.qp.deliver(64);
  EXPECT_EQ(s.cq.take(), "1 ok, 2 ok");
  EXPECT_LT(poll_once(s.cq), 0);
}

// A buffer's SGEs are not bounded by the staging once that is as large as the longest message.
TEST_P(Hostile, V103_ALengthBeyondTheStagingFailsTheBufferAndCopiesNothing) {
  Script s(GetParam());
  const uint32_t longest = s.device.port_attributes().max_msg_sz;
  const Buffer memory(s.pd.get(), longest + kPageBytes);
  const Srq srq(s.pd.get(), 2);
  srq.post(wr::recv(1, {memory.sge()}));
  PlayedQp& qp = s.connect(s.add_qp(s.cq, s.cq, {.send_sges = 1, .srq = srq}));
  qp.deliver(0, longest + 1);
  EXPECT_EQ(s.cq.take(), "1 local length error");
  EXPECT_TRUE(is_blank(memory.bytes(0, kPageBytes)));
  EXPECT_EQ(qp.state(), IBV_QPS_ERR);
  qp.destroy();
}

TEST_P(Hostile, V51_ARingThatIsExactlyFullIsNoOverrun) {
  Script s(GetParam());
  s.qp.post(receive(1));
  for (uint32_t i = 1; i < s.cq.ring.entries(); ++i) s.cq.ring.push({});
  s.qp.deliver(0);
  EXPECT_EQ(s.cq.take(), "1 ok");
  EXPECT_EQ(poll_once(s.cq), 0);
}

}  // namespace
}  // namespace mana::test

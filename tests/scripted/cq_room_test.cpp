// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How many rings a CQ has and how large they are, on the adapter model.
#include <algorithm>

#include "tests/scripted/script.h"

namespace mana::test {
namespace {

// QPs that are connected to themselves, on one CQ.
class Crowd {
 public:
  Crowd(const RigOptions& options, int cq_size, bool notified = false)
      : rig(options),
        device(rig.open()),
        pd(make_pd(device)),
        channel(make_channel(device)),
        cq(device, cq_size, notified ? channel.get() : nullptr) {}

  void add_qps(size_t count, uint32_t depth) {
    for (size_t i = 0; i < count; ++i) {
      const Qp& qp = qps.emplace_back(device, pd.get(), cq, cq, QpOptions{depth, depth, 1, 1});
      qp.connect_to(qp.address());
    }
  }

  // Leaves this many completed receives of each QP unpolled.
  void receive_on_each(size_t count) {
    for (const Qp& qp : qps) {
      qp.post(std::vector(count, wr::recv(0)));
      qp.post(std::vector(count, wr::send(0).unsignaled()));
    }
    rig.settle();
  }

  size_t successes() const {
    return std::ranges::count(cq.poll(1 << 16), IBV_WC_SUCCESS, &ibv_wc::status);
  }
  size_t events() {
    rig.settle();
    size_t count = 0;
    while (try_cq_event(channel.get())) ++count;
    return count;
  }
  sim::ContextStatus status() { return rig.kernel().status().contexts.at(0); }

  Rig rig;
  Device device;
  Pd pd;
  Channel channel;
  Cq cq;
  std::deque<Qp> qps;
};

constexpr int kMaxCqe = 1 << 20;

RigOptions with_rings_of_at_most(uint32_t entries) {
  sim::AdapterConfig adapter = default_adapter(sim::Profile::kLegacy);
  adapter.limits.max_cq_entries = entries;
  return {.adapter = adapter};
}

TEST(CqRoom, V14_AnyCqWorksWithin8MibOfLockedMemory) {
  for (const int size : {kMaxCqe, 100'000, 58'000}) {
    Crowd crowd({.memlock_bytes = 8 << 20}, size);
    ASSERT_EQ(crowd.device.attributes().max_cqe, kMaxCqe);
    crowd.add_qps(12, 2048);
    crowd.receive_on_each(2048);
    EXPECT_EQ(crowd.successes(), 12U * 2048) << size;
  }
}

TEST(CqRoom, V14_TheLargestCqPinsLittleUntilItsQpsNeedMore) {
  EXPECT_EQ(Crowd({}, kMaxCqe).status().pinned_bytes, 1U << 20);
}

TEST(CqRoom, V14_V17_FirmwareThatRefusesLargeRingsGetsSeveralSmallOnes) {
  for (const auto& [cq_size, qps, depth] :
       {std::tuple{1822, 3, 600}, {2048, 1, 2048}, {8192, 8, 1000}, {kMaxCqe, 4, 2048}}) {
    Crowd crowd(with_rings_of_at_most(2048), cq_size);
    crowd.add_qps(qps, depth);
    crowd.receive_on_each(depth);
    EXPECT_EQ(crowd.successes(), size_t(qps) * depth) << cq_size;
    EXPECT_EQ(ibv_resize_cq(crowd.cq, cq_size), 0);
  }
}

TEST(CqRoom, V46_ACqAsDeepAsItsQueuesGivesOneEventHoweverShallowTheyAre) {
  for (const int qps : {1, 25, 200, 680}) {
    Crowd crowd({}, 2 * qps, true);
    crowd.add_qps(qps, 1);
    crowd.cq.arm();
    crowd.receive_on_each(1);
    EXPECT_EQ(crowd.events(), 1U) << qps;
  }
}

TEST(CqRoom, V46_ACqThatGrewGivesAtMostOneEventPerRing) {
  Crowd crowd({}, 16, true);
  crowd.add_qps(200, 1);
  crowd.cq.arm();
  crowd.receive_on_each(1);
  const size_t events = crowd.events();
  EXPECT_TRUE(events >= 1 && events <= crowd.status().cqs) << events;
}

TEST(CqRoom, V46_V47_AnArmOutlastsTheRingsAndGivesOneEventOnceTheCrowdHasLeft) {
  Crowd crowd({}, 16, true);
  for (int round = 0; round < 3; ++round) {
    crowd.add_qps(200, 1);
    const size_t rings = crowd.status().cqs;
    crowd.cq.arm();
    crowd.qps.clear();
    crowd.add_qps(1, round == 0 ? 1 : 100);
    crowd.receive_on_each(1);
    EXPECT_EQ(crowd.events(), 1U);
    EXPECT_EQ(crowd.successes(), 1U);

    crowd.qps.clear();
    crowd.add_qps(200, 1);
    crowd.receive_on_each(1);
    EXPECT_EQ(crowd.events(), 0U) << "from a ring that kept an old arm";
    EXPECT_EQ(crowd.successes(), 200U);
    EXPECT_EQ(crowd.status().cqs, rings) << "the spare rings were not used again";
    crowd.qps.clear();
  }
}

TEST(CqRoom, V51_OneQueueAloneCannotOverrunItsCq) {
  for (const uint32_t receives : {257, 2048}) {
    Crowd crowd({}, 200);
    crowd.add_qps(1, receives);
    crowd.receive_on_each(receives);
    EXPECT_EQ(crowd.successes(), receives);
  }
}

TEST(CqRoom, V51_SeveralQueuesCanAndThePollsThenFail) {
  Crowd crowd({}, 200);
  crowd.add_qps(3, 128);
  crowd.receive_on_each(128);
  ibv_wc wc{};
  EXPECT_EQ(ibv_poll_cq(crowd.cq, 1, &wc), -EOVERFLOW);
}

// The ring then looks empty, since a CQE counts its lap in three bits.
TEST(CqRoom, V51_TheSimulatorTellsOfAnOverrunByEightLaps) {
  Crowd crowd({}, 200);
  crowd.add_qps(10, 200);
  crowd.receive_on_each(200);
  ASSERT_EQ(crowd.rig.explanations().size(), 1U);
  EXPECT_NE(crowd.rig.explanations()[0].find("overflowed"), std::string::npos);
}

}  // namespace
}  // namespace mana::test

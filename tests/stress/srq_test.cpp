// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <unistd.h>

#include <array>
#include <deque>
#include <map>
#include <set>

#include "tests/stress/workers.h"
#include "tests/support/fixture/shared.h"

namespace mana::test {
namespace {

using SrqScale = SharedPair;

TEST_F(SrqScale, V99_OneBufferServesWhicheverOfAThousandQpsGetsAMessage) {
  constexpr size_t kQps = 1000;
  const Srq single(b.pd.get(), 1);
  single.post(buffer(0));
  const Address home = b.qp.address();
  std::vector<Qp> qps;
  while (qps.size() < kQps) {
    const Qp& qp = qps.emplace_back(b.make_qp(sends, arrivals, {.send_depth = 1, .srq = single}));
    qp.connect_to({home.gid, qp.number()});
  }
  // The stride shares no factor with the count, so each QP has one turn.
  for (uint64_t id = 0; id < kQps; single.post(buffer(++id))) {
    const Qp& qp = qps[id * 377 % kQps];
    fill(b.buffer.bytes(0, kSlotBytes), id);
    qp.post(wr::send(id, {b.buffer.sge(0, kSlotBytes)}));
    ASSERT_TRUE(match(of_qp(arrivals.wait(1), qp.number()), succeeded(id)));
    ASSERT_TRUE(holds(inbox.bytes(id * kSlotBytes, kSlotBytes), id));
    ASSERT_TRUE(yields(sends, succeeded(id)));
  }
}

// Three threads sleep on a CQ each, and their QPs compete for a few buffers. So nearly every
// message waits for another thread's post, and a lost wake-up or buffer stops the test.
class SrqThreads : public SharedPair {
 protected:
  static constexpr uint32_t kBuffers = 3;
  static constexpr uint32_t kEach = 400;  // messages on each lasting link

  struct Lane {
    Channel channel;
    Cq cq;
    std::vector<Link> links;
  };

  SrqThreads() {
    for (size_t i = 0; i < 3; ++i) {
      Channel channel = make_channel(device);
      Cq cq = make_extended_cq(device, kBuffers, channel.get());
      Lane& lane = lanes.emplace_back(Lane{std::move(channel), std::move(cq)});
      while (lane.links.size() < 2) lane.links.push_back(make_link(scarce, lane.cq, kEach));
    }
  }

  // Returns once the lane's lasting links have delivered everything, in order.
  void serve(const Lane& lane) {
    std::map<uint32_t, std::pair<const Link*, uint64_t>> next;
    for (const Link& link : lane.links) next[link.receiver.number()] = {&link, 0};
    for (size_t left = kEach * next.size(); left > 0;) {
      lane.cq.arm();
      const std::vector<ibv_wc> got = left % 2 ? lane.cq.poll(2) : poll_batch(lane.cq, 2);
      if (got.empty()) wait_cq_event(device, lane.channel.get());
      for (const ibv_wc& wc : got) {
        ASSERT_EQ(wc.status, IBV_WC_SUCCESS) << wc;
        if (const auto found = next.find(wc.qp_num); found != next.end()) {
          auto& [link, number] = found->second;
          ASSERT_TRUE(is_arrival(wc, *link, wc.wr_id, number++));
          --left;
        }
        give_back(wc.wr_id, left % 3 != 0);
      }
    }
  }

  // Posts the buffers that the pollers have left to it.
  void repost() {
    for (uint32_t id = 0; id < kBuffers; ++id) {
      if (places_[id].load(std::memory_order_acquire) == kWithPoster) post(id);
    }
  }

  void post(uint64_t id) {
    places_[id].store(kInSrq, std::memory_order_relaxed);
    scarce.post(buffer(id));
  }

  Srq scarce{b.pd.get(), kBuffers};
  std::deque<Lane> lanes;

 private:
  enum Place { kInSrq, kPolled, kWithPoster };

  void give_back(uint64_t id, bool through_poster) {
    EXPECT_EQ(places_.at(id).exchange(kPolled, std::memory_order_relaxed), kInSrq);
    through_poster ? places_[id].store(kWithPoster, std::memory_order_release) : post(id);
  }

  std::array<std::atomic<Place>, kBuffers> places_{};
};

TEST_F(SrqThreads, V109_SleepersOfSeveralCqsShareFewBuffersWhileQpsAndRegionsComeAndGo) {
  const std::vector<Send> stream = messages(0, kEach);
  for (uint32_t id = 0; id < kBuffers; ++id) post(id);
  Workers helpers;
  helpers.loop([&] {
    usleep(500);  // lets the messages get ahead of the buffers
    repost();
  });
  helpers.loop([&] {
    scarce.arm(scarce.query().srq_limit + 1 == kBuffers ? 1 : kBuffers - 1);
    const Buffer passing(b.pd.get(), 64);
    while (device.try_event()) continue;
  });
  // A QP that leaves wakes another, which would make up for a lost wake-up. So the churn ends
  // early.
  Random random;
  int churned = 0;
  helpers.loop([&] {
    if (churned == 20) return nap();
    ++churned;
    const Link link = make_link(scarce, lanes[random.below(lanes.size())].cq);
    link.sender.post(std::vector(stream.begin(), stream.begin() + 8));
    for (uint32_t naps = random.below(20); naps > 0; --naps) nap();
    if (random.one_in(2)) link.receiver.move_to(IBV_QPS_ERR);
    if (random.one_in(2)) link.receiver.move_to(IBV_QPS_RESET);
  });

  Workers pollers;
  for (const Lane& lane : lanes) {
    pollers.run([&] { serve(lane); });
    for (const Link& link : lane.links) link.sender.post(stream);
  }
  pollers.finish();
  helpers.finish();

  repost();
  const Link last = make_link(scarce, arrivals);
  last.sender.post(messages(0, kBuffers + 1));
  std::set<uint64_t> ids;
  for (const ibv_wc& wc : arrivals.wait(kBuffers)) ids.insert(wc.wr_id);
  settle();
  EXPECT_TRUE(ids.size() == kBuffers && is_empty(arrivals));
}

}  // namespace
}  // namespace mana::test

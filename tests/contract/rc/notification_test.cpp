// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <fcntl.h>

#include <map>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Notification : public Pair {
 protected:
  Notification() : Pair({.notified = true}) {}

  ibv_cq* next_event(const Endpoint& side) const {
    return wait_cq_event(device, side.channel.get());
  }

  size_t count_events(const Endpoint& side) {
    settle();
    size_t count = 0;
    while (try_cq_event(side.channel.get())) ++count;
    return count;
  }

  // Adds `count` completions to b's receive CQ.
  void deliver(size_t count, unsigned flags = 0) const {
    b.qp.post(repeat(wr::recv(0), count));
    a.qp.post(repeat(wr::send(0).with_flags(flags), count));
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, count)));
  }

  // The usual loop: arm, poll until empty, sleep.
  std::vector<ibv_wc> sleep_for(const Endpoint& side, const Cq& cq, size_t count, size_t batch) {
    std::vector<ibv_wc> all;
    for (;; next_event(side)) {
      cq.arm();
      for (std::vector<ibv_wc> some; !(some = cq.poll(batch)).empty();)
        all.insert(all.end(), some.begin(), some.end());
      if (all.size() >= count) return all;
    }
  }
};

TEST_F(Notification, V46_AnUnarmedCqRaisesNoEvent) {
  deliver(3);
  EXPECT_EQ(count_events(a) + count_events(b), 0U);
}

TEST_F(Notification, V46_OneArmOrSeveralGiveOneEvent) {
  for (const int arms : {1, 3, 1, 2}) {
    for (int i = 0; i < arms; ++i) b.recv_cq.arm();
    ASSERT_EQ(count_events(b), 0U) << "from a drained CQ";
    deliver(2);
    ASSERT_EQ(next_event(b), b.recv_cq.get());
    deliver(1);
    ASSERT_EQ(count_events(b), 0U) << "beyond the first";
    ASSERT_TRUE(yields(b.recv_cq, succeeded(0, 2) + succeeded(0)));
  }
}

TEST_F(Notification, V46_ArmingADrainedSendCqGivesNoEventUntilTheNextCompletion) {
  deliver(3);
  settle();
  ASSERT_TRUE(is_empty(a.send_cq));
  a.send_cq.arm();
  EXPECT_EQ(count_events(a), 0U);
  a.qp.post(wr::write(1));
  EXPECT_EQ(next_event(a), a.send_cq.get());
}

TEST_F(Notification, V46_ACqThatIsArmedAgainWithoutPollingStillWakes) {
  for (size_t unpolled = 1; unpolled < 5; ++unpolled) {
    b.recv_cq.arm();
    count_events(b);  // an event for what is already there is allowed, and uses up the arm
    b.recv_cq.arm();
    deliver(1);
    ASSERT_GE(count_events(b), 1U) << unpolled << " unpolled";
  }
}

TEST_F(Notification, V47_ASleeperMissesNothingHoweverItsPollsAreBatched) {
  Random random;
  for (int round = 0; round < 150; ++round) {
    const size_t count = random.between(1, 8);
    std::vector<Send> chain;
    for (uint64_t id = 0; id < count; ++id) {
      if (random.one_in(2)) chain.push_back(prepare(IBV_WR_RDMA_WRITE, 0, 3000).unsignaled());
      chain.push_back(prepare(IBV_WR_SEND, id, 8));
    }
    a.qp.post(chain);
    ASSERT_TRUE(match(sleep_for(a, a.send_cq, count, random.between(1, 5)), succeeded(0, count)));
    ASSERT_TRUE(match(sleep_for(b, b.recv_cq, count, random.between(1, 5)), succeeded(0, count)));
  }
}

// The adapter compares indices modulo eight laps of the ring, whatever size that has.
TEST_F(Notification, V47_AnArmWorksHoweverManyCompletionsCameSinceTheLast) {
  constexpr size_t kDepth = 32;
  reconnect({.send_depth = kDepth, .recv_depth = kDepth});
  for (const size_t between : {63, 255, 256, 511, 512, 1023, 1024, 2047, 2048}) {
    for (size_t done = 0; done < between; done += kDepth) {
      const size_t count = std::min(kDepth, between - done);
      deliver(count);
      ASSERT_TRUE(yields(b.recv_cq, succeeded(0, count)));
    }
    b.recv_cq.arm();
    ASSERT_EQ(count_events(b), 0U) << between;
    deliver(1);
    ASSERT_EQ(next_event(b), b.recv_cq.get()) << between;
    ASSERT_TRUE(yields(b.recv_cq, succeeded(0)));
  }
}

TEST_F(Notification, V48_AMoveToErrWakesBothCqs) {
  stall(1);
  a.qp.post(wr::recv(2));
  a.send_cq.arm();
  a.recv_cq.arm();
  a.qp.move_to(IBV_QPS_ERR);
  ibv_cq* first = next_event(a);
  while (next_event(a) == first) continue;
  EXPECT_TRUE(yields(a.send_cq, flushed(1)));
  EXPECT_TRUE(yields(a.recv_cq, flushed(2)));
}

TEST_F(Notification, V48_EachPostInErrWakesItsCq) {
  a.qp.move_to(IBV_QPS_ERR);
  for (uint64_t id = 0; id < 10; ++id) {
    const Cq& cq = id % 2 ? a.send_cq : a.recv_cq;
    count_events(a);
    cq.arm();
    ASSERT_TRUE(is_empty(cq));
    ASSERT_EQ(id % 2 ? a.qp.try_post(wr::send(id)) : a.qp.try_post(wr::recv(id)), 0);
    ASSERT_EQ(next_event(a), cq.get()) << id;
    ASSERT_TRUE(yields(cq, flushed(id)));
  }
}

TEST_F(Notification, V48_ASendErrorWakesTheReceiveCq) {
  a.qp.post(wr::recv(1));
  a.recv_cq.arm();
  b.buffer.deregister();
  a.qp.post(prepare(IBV_WR_RDMA_WRITE, 2, 8));
  ASSERT_TRUE(yields(a.send_cq, failed(2, IBV_WC_REM_ACCESS_ERR)));
  EXPECT_EQ(next_event(a), a.recv_cq.get());
  EXPECT_TRUE(yields(a.recv_cq, flushed(1)));
}

TEST_F(Notification, V49_ASolicitedArmFiresForSolicitedReceivesAndErrors) {
  b.recv_cq.arm(true);
  deliver(1, IBV_SEND_SOLICITED);
  EXPECT_EQ(next_event(b), b.recv_cq.get());
  ASSERT_TRUE(yields(b.recv_cq, succeeded(0)));

  b.qp.post(wr::recv(1));
  b.recv_cq.arm(true);
  b.qp.move_to(IBV_QPS_ERR);
  EXPECT_EQ(next_event(b), b.recv_cq.get());
}

TEST_F(Notification, V49_ASolicitedArmDoesNotNarrowAnEarlierOne) {
  b.recv_cq.arm();
  b.recv_cq.arm(true);
  deliver(1);
  EXPECT_EQ(next_event(b), b.recv_cq.get());
}

TEST_F(Notification, V50_EventsOfASharedChannelNameTheirCqAndContext) {
  int send_tag = 0;
  int recv_tag = 0;
  const Cq sends(device, 16, a.channel.get(), &send_tag);
  const Cq receives(device, 16, a.channel.get(), &recv_tag);
  const Qp qp = a.make_qp(sends, receives);
  qp.connect_to(qp.address());
  sends.arm();
  receives.arm();
  qp.post(wr::recv(1));
  qp.post(wr::send(2));

  std::map<ibv_cq*, void*> contexts;
  for (int i = 0; i < 2; ++i) {
    device.wait_until([&] { return is_readable(a.channel->fd); }, "a completion event");
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    ASSERT_EQ(ibv_get_cq_event(a.channel.get(), &cq, &context), 0);
    ibv_ack_cq_events(cq, 1);
    contexts[cq] = context;
  }
  EXPECT_EQ(contexts[sends], &send_tag);
  EXPECT_EQ(contexts[receives], &recv_tag);
}

TEST_F(Notification, V50_EmptyNonBlockingDescriptorsGiveEagain) {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  ASSERT_EQ(fcntl(a.channel->fd, F_SETFL, O_NONBLOCK), 0);
  EXPECT_EQ(ibv_get_cq_event(a.channel.get(), &cq, &context), -1);
  EXPECT_EQ(errno, EAGAIN);

  ibv_async_event event{};
  ASSERT_EQ(fcntl(device.context()->async_fd, F_SETFL, O_NONBLOCK), 0);
  EXPECT_EQ(ibv_get_async_event(device.context(), &event), -1);
  EXPECT_EQ(errno, EAGAIN);
}

}  // namespace
}  // namespace mana::test

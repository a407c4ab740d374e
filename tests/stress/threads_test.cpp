// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tests/stress/workers.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

// Counts how often each id has ended. Relaxed, so that it hides no race from ThreadSanitizer.
class Tally {
 public:
  explicit Tally(size_t ids) : ends_(ids) {}

  void add(const std::vector<ibv_wc>& completions) {
    for (const ibv_wc& wc : completions) {
      EXPECT_TRUE(wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_WR_FLUSH_ERR) << wc;
      EXPECT_EQ(ends_.at(wc.wr_id).fetch_add(1, std::memory_order_relaxed), 0) << wc;
    }
    total_.fetch_add(completions.size(), std::memory_order_relaxed);
  }
  size_t total() const { return total_.load(std::memory_order_relaxed); }

 private:
  std::vector<std::atomic<int>> ends_;
  std::atomic<size_t> total_ = 0;
};

class Threads : public Pair {
 protected:
  Threads()
      : Pair({.qp = {.inline_bytes = 64, .send_ops = kRcSendOps},
              .notified = true,
              .extended_cqs = true}) {}

  void post_when_there_is_room(const std::function<int()>& post) const {
    device.wait_until(
        [&] {
          const int error = post();
          if (error != ENOMEM) check(error, "posting");
          return error == 0;
        },
        "room in a queue");
  }

  // Destroys something in another thread, which must not get through before `acknowledge`.
  void expect_to_wait(const std::function<void()>& destroy, const std::function<void()>& meanwhile,
                      const std::function<void()>& acknowledge) {
    std::atomic<bool> destroyed = false;
    Workers workers;
    workers.run([&] {
      destroy();
      destroyed = true;
    });
    usleep(20'000);
    EXPECT_NO_THROW(meanwhile());
    EXPECT_FALSE(destroyed);
    acknowledge();
  }
};

TEST_F(Threads, V87_AllPostPollArmAndModifyAtOnceAndEachCompletionGoesToOnePoller) {
  constexpr uint64_t kEach = 600;
  a.qp.move_to(IBV_QPS_RESET);
  a.qp.connect_to(a.qp.address());
  Tally tally(4 * kEach);
  Workers workers;
  const std::function<int(uint64_t)> posters[] = {
      [&](uint64_t id) { return a.qp.try_post(wr::send(id, {a.buffer.sge(0, 9)}).inlined()); },
      [&](uint64_t id) { return try_post_batch(a.qp, {wr::read(id)}); },
      [&](uint64_t id) { return a.qp.try_post(wr::recv(id, {a.buffer.sge(64, 9)})); },
      [&](uint64_t id) { return a.qp.try_post(wr::recv(id, {a.buffer.sge(64, 9)})); }};
  for (uint64_t poster = 0; poster < 4; ++poster) {
    workers.run([&, poster] {
      for (uint64_t id = poster * kEach; id < (poster + 1) * kEach; ++id)
        post_when_there_is_room([&] { return posters[poster](id); });
    });
  }
  for (const Cq* cq : {&a.send_cq, &a.recv_cq}) {
    workers.loop([&, cq] { tally.add(cq->poll(3)); });
    workers.loop([&, cq] {
      cq->arm();
      tally.add(poll_batch(*cq, 2));
    });
  }

  device.wait_until(
      [&] {
        a.qp.move_to(IBV_QPS_RTS);
        while (try_cq_event(a.channel.get())) continue;
        return a.qp.state() != IBV_QPS_RTS || tally.total() > 2 * kEach;
      },
      "half of the completions");
  a.qp.move_to(IBV_QPS_ERR);
  device.wait_until([&] { return tally.total() == 4 * kEach; }, "all completions");
}

TEST_F(Threads, V87_ResetRacesWithPostsAndPolls) {
  constexpr uint64_t kMostIds = 1 << 20;
  Tally tally(kMostIds);
  uint64_t send_id = 0;
  uint64_t recv_id = 1;
  std::atomic<bool> out_of_ids = false;
  const auto post = [&](const auto& request, uint64_t& id) {
    if (id >= kMostIds) return out_of_ids.store(true, std::memory_order_relaxed);
    const int error = a.qp.try_post(request);
    EXPECT_TRUE(error == 0 || error == EINVAL || error == ENOMEM) << errno_name(error);
    if (error == 0) id += 2;
  };
  Workers workers;
  workers.loop([&] { post(wr::send(send_id), send_id); });
  workers.loop([&] { post(wr::recv(recv_id), recv_id); });
  workers.loop([&] { tally.add(a.send_cq.poll(3)); });
  workers.loop([&] { tally.add(poll_batch(a.recv_cq, 3)); });
  for (uint32_t round = 0; round < 60; ++round) {
    if (round % 3 == 0) a.qp.move_to(IBV_QPS_ERR);
    a.qp.move_to(IBV_QPS_RESET);
    a.qp.connect_to(a.qp.address(), {.psn = round << 16});
    const size_t before = tally.total();
    device.wait_until([&] { return tally.total() > before || out_of_ids; }, "traffic after RESET");
  }
  workers.finish();
  EXPECT_GT(tally.total(), 0U);
}

// One thread's send CQ is the other's receive CQ, so taking both locks in role order deadlocks.
TEST_F(Threads, V88_QpsComeAndGoWhileTheirCqsArePolledAndResized) {
  static constexpr uint64_t kGenerations = 100;
  const std::array cqs{Cq(device, 64), Cq(device, 64)};
  std::array<std::atomic<uint64_t>, 2> destroyed{};  // generations, by maker
  Workers pollers;
  for (const Cq& cq : cqs) {
    pollers.loop([&destroyed, polled = &cq] {
      const std::array<uint64_t, 2> gone{destroyed[0], destroyed[1]};
      for (const ibv_wc& wc : polled->poll(2))
        EXPECT_GE(wc.wr_id / 2, gone.at(wc.wr_id % 2)) << "of a destroyed QP: " << wc;
    });
  }

  Workers makers;
  for (const uint64_t maker : {0, 1}) {
    makers.run([&, maker] {
      for (uint64_t generation = 0; generation < kGenerations; ++generation) {
        if (generation % 10 == 0)
          check(ibv_resize_cq(cqs[maker], 64 + 20 * static_cast<int>(generation)), "ibv_resize_cq");
        Qp qp = a.make_qp(cqs[maker], cqs[1 - maker]);
        qp.connect_to(qp.address());
        qp.post(std::vector(6, wr::recv(2 * generation + maker)));
        qp.post(std::vector(8, wr::send(2 * generation + maker)));
        if (generation % 3) qp.move_to(generation % 3 == 1 ? IBV_QPS_ERR : IBV_QPS_RESET);
        qp.destroy();
        ++destroyed[maker];
      }
    });
  }
  makers.finish();
  EXPECT_TRUE(is_empty(cqs[0]) && is_empty(cqs[1]));
}

TEST_F(Threads, V89_TheEventThreadFailsAQpThatHasNoLocks) {
  const ThreadDomain td = make_thread_domain(device);
  const Pd domain = make_parent_domain(a.pd.get(), td.get());
  const Cq cq = make_extended_cq(device, 32, nullptr, IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
  // Destroying a QP withdraws its unread event, which would leave a blocking read stuck.
  ASSERT_EQ(fcntl(device.context()->async_fd, F_SETFL, O_NONBLOCK), 0);
  // ThreadSanitizer cannot see that the kernel puts a QP's event after its creation.
  std::atomic<int> created = 0;
  std::atomic<int> known = 0;
  Workers workers;
  workers.loop([&] {
    known = created.load();
    device.try_event();
  });
  for (int round = 1; round <= 30; ++round) {
    const Qp qp(device, domain.get(), cq, cq);
    b.renew({});
    created = round;
    device.wait_until([&] { return known == round; }, "the event thread");
    connect(qp, b.qp);
    b.qp.post(wr::write(0, {b.buffer.sge(0, 8)}, {}));
    ibv_wc_status status = IBV_WC_SUCCESS;
    for (uint64_t id = 0; status == IBV_WC_SUCCESS; ++id) {
      qp.post(wr::write(id));
      const ibv_wc wc = cq.wait();
      ASSERT_EQ(wc.wr_id, id);
      status = wc.status;
    }
    ASSERT_EQ(status, IBV_WC_WR_FLUSH_ERR);
    qp.post(wr::recv(1));
    ASSERT_TRUE(yields(cq, flushed(1)));
  }
}

TEST_F(Threads, V73_DestroyingACqWaitsForItsEventsToBeAcknowledged) {
  a.send_cq.arm();
  a.qp.post(wr::write(1));
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  ASSERT_EQ(ibv_get_cq_event(a.channel.get(), &cq, &context), 0);
  a.qp.destroy();
  // An event thread polls between getting its event and acknowledging it.
  expect_to_wait([&] { a.send_cq.destroy(); },
                 [&] {
                   ibv_wc wc;
                   EXPECT_EQ(ibv_poll_cq(cq, 1, &wc), 0);
                 },
                 [&] { ibv_ack_cq_events(cq, 1); });
}

TEST_F(Threads, V73_DestroyingAQpWaitsForItsEventAndLeavesItsCqUsable) {
  const Qp neighbour = b.make_qp(b.send_cq, b.recv_cq);
  neighbour.connect_to(neighbour.address());
  a.qp.post(wr::write(0, {a.buffer.sge(0, 8)}, {}));
  ibv_async_event event{};
  ASSERT_EQ(ibv_get_async_event(device.context(), &event), 0);
  ASSERT_TRUE(event.event_type == IBV_EVENT_QP_FATAL && event.element.qp == b.qp.get());
  expect_to_wait([&] { b.qp.destroy(); },
                 [&] {
                   neighbour.post(wr::recv(1));
                   neighbour.post(wr::send(2));
                   EXPECT_TRUE(yields(b.recv_cq, succeeded(1)) && yields(b.send_cq, succeeded(2)));
                 },
                 [&] { ibv_ack_async_event(&event); });
}

TEST_F(Threads, V107_DestroyingAnSrqOrItsQpWaitsForTheEventThatWasRead) {
  Srq srq(b.pd.get(), 2);
  Qp qp = b.make_qp(b.send_cq, b.recv_cq, {.srq = srq});
  qp.connect_to(qp.address());
  srq.post(wr::recv(1));
  srq.arm(1);
  qp.post(wr::send(2).unsignaled());
  ASSERT_TRUE(yields(b.recv_cq, succeeded(1)));
  qp.move_to(IBV_QPS_ERR);
  ibv_async_event limit{};
  ibv_async_event last_wqe{};
  for (ibv_async_event* event : {&limit, &last_wqe})
    ASSERT_EQ(ibv_get_async_event(device.context(), event), 0);
  ASSERT_EQ(limit.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
  ASSERT_EQ(last_wqe.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
  expect_to_wait([&] { qp.destroy(); },
                 [&] {
                   srq.post(wr::recv(3));
                   EXPECT_TRUE(carries_traffic(a, b));
                 },
                 [&] { ibv_ack_async_event(&last_wqe); });
  expect_to_wait([&] { srq.destroy(); }, [&] { EXPECT_TRUE(carries_traffic(a, b)); },
                 [&] { ibv_ack_async_event(&limit); });
}

TEST_F(Threads, V48_AThreadAsleepOnTheChannelIsWokenByEachFlush) {
  constexpr uint64_t kCount = 300;
  Tally tally(kCount);
  a.qp.post(wr::recv(0));
  Workers workers;
  workers.run([&] {
    for (;; wait_cq_event(device, a.channel.get())) {
      a.recv_cq.arm();
      tally.add(a.recv_cq.poll());
      if (tally.total() == kCount) return;
    }
  });
  a.qp.move_to(IBV_QPS_ERR);
  for (uint64_t id = 1; id < kCount; ++id) {
    device.wait_until([&] { return tally.total() == id; }, "the sleeper");
    a.qp.post(wr::recv(id));
  }
}

}  // namespace
}  // namespace mana::test

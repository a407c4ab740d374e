// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The application's threads and the provider's own on UD QPs.
#include <atomic>

#include "tests/contract/device/ud_fixture.h"
#include "tests/stress/workers.h"

namespace mana::test {
namespace {

class UdThreads : public Ud {};

// Each thread has one datagram under way, so none finds the socket or the receive queue full.
TEST_F(UdThreads, V131_EachDatagramCompletesOnceWhileThreadsPostAndPoll) {
  constexpr uint32_t kPosters = 3;
  constexpr uint32_t kTurns = 150;
  std::array<std::atomic<uint32_t>, kPosters> sent{};
  std::array<std::atomic<uint32_t>, kPosters> received{};
  const auto post_receive = [&](uint64_t slot) {
    b.qp.post(wr::recv(slot, {b.buffer.sge(slot * kPageBytes, kPageBytes)}));
  };
  const auto poll = [&] {
    for (const ibv_wc& wc : a.send_cq.poll(2)) sent.at(wc.wr_id) += wc.status == IBV_WC_SUCCESS;
    for (const ibv_wc& wc : poll_batch(b.recv_cq, 2)) {
      const uint32_t thread = wc.imm_data;
      EXPECT_TRUE(holds(b.buffer.bytes(wc.wr_id * kPageBytes + kGrhBytes, 100), thread)) << wc;
      post_receive(wc.wr_id);
      ++received.at(thread);
    }
  };
  for (uint32_t thread = 0; thread < kPosters; ++thread) {
    fill(a.buffer.bytes(thread * kPageBytes, 100), thread);
    post_receive(thread);
  }
  Workers workers;
  for (uint32_t thread = 0; thread < kPosters; ++thread) {
    workers.run([&, thread] {
      const Send request = addressed(
          wr::send_with_imm(thread, {a.buffer.sge(thread * kPageBytes, 100)}, thread), ah, b.qp);
      for (uint32_t round = 1; round <= kTurns; ++round) {
        round % 2 ? a.qp.post(request) : post_batch(a.qp, {request});
        device.wait_until(
            [&] {
              poll();
              return sent[thread] == round && received[thread] == round;
            },
            "the datagram");
      }
    });
  }
  workers.finish();
  EXPECT_TRUE(is_empty(a.send_cq) && is_empty(b.recv_cq));
}

TEST_F(UdThreads, BatchesThatOverlapLeaveTheThreadCancellable) {
  const std::array batches{ibv_qp_to_qp_ex(a.qp.get()), ibv_qp_to_qp_ex(b.qp.get())};
  for (ibv_qp_ex* qp : batches) ibv_wr_start(qp);
  for (ibv_qp_ex* qp : batches) ibv_wr_abort(qp);
  int state = PTHREAD_CANCEL_DISABLE;
  pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state);
  EXPECT_EQ(state, PTHREAD_CANCEL_ENABLE);
}

TEST_F(UdThreads, V131_QpsAndRegionsComeAndGoUnderTraffic) {
  std::atomic<uint32_t> target = b.qp.number();
  std::atomic<uint32_t> arrivals = 0;
  Workers workers;
  workers.loop([&] {
    Send request = datagram(1, 100);
    request.wr.wr.ud.remote_qpn = target;
    a.qp.post(request);
    EXPECT_TRUE(yields(a.send_cq, succeeded(1)));
    nap();
  });
  workers.loop([&] {
    b.recv_cq.arm();
    for (const ibv_wc& wc : b.recv_cq.poll()) arrivals += wc.status == IBV_WC_SUCCESS;
    while (try_cq_event(b.channel.get())) continue;
    nap();
  });
  for (int round = 0; round < 60; ++round) {
    Buffer buffer(b.pd.get(), kPageBytes);
    const Qp qp = b.make_qp(b.send_cq, b.recv_cq, kOptions);
    target = qp.number();
    for (int life = 0; life < 2; ++life) {
      qp.move_to(IBV_QPS_RESET);
      qp.connect_to({});
      const uint32_t before = arrivals;
      qp.post(repeat(wr::recv(0, {buffer.sge()}), 16));
      device.wait_until([&] { return arrivals != before; }, "a datagram");
    }
    round % 2 ? qp.move_to(IBV_QPS_ERR) : buffer.deregister();
    // From here on nothing may write to it.
    buffer.clear();
    settle_datagrams();
    ASSERT_TRUE(buffer.is_blank());
  }
}

}  // namespace
}  // namespace mana::test

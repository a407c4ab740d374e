// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The device does not come back, so each of these tests needs a fabric of its own. The fixture's
// destructors check that everything can be destroyed, given RDMAV_ALLOW_DISASSOC_DESTROY.
#include <algorithm>
#include <future>

#include "tests/contract/simulated/inject.h"
#include "tests/support/fixture/pair.h"
#include "tests/support/srq.h"

namespace mana::test {
namespace {

class Removal : public Pair {
 protected:
  Removal() : Pair({.notified = true}) { device.set_idle({}); }

  void expect_fatal_event() const {
    EXPECT_EQ(device.wait_event().event_type, IBV_EVENT_DEVICE_FATAL);
  }
};

// The other two threads get a head start, in case they have to wait for the batch. Whether they do
// is not asserted.
TEST_F(Removal, V86_AQpIsDestroyedInsideABatchBesideAnotherDestroyAndTheEventThread) {
  constexpr std::chrono::milliseconds kHeadStart(100);
  const Cq cq = make_extended_cq(device, 64);
  Qp own = a.make_qp(cq, cq);
  Qp other = a.make_qp(cq, cq);
  connect(own, other);
  own.post(repeat(wr::recv(1), 2));
  own.move_to(IBV_QPS_ERR);
  inject("remove-device");

  std::future<void> destroyer;
  std::future<void> event_thread;
  {
    const OpenBatch batch = start_batch(device, cq);
    destroyer = std::async(std::launch::async, [&] { other.destroy(); });
    destroyer.wait_for(kHeadStart);
    event_thread = std::async(std::launch::async, [&] { expect_fatal_event(); });
    event_thread.wait_for(kHeadStart);
    own.destroy();
    EXPECT_TRUE(match({read_completion(batch.get())}, flushed(1)));
  }
  destroyer.get();
  event_thread.get();
  EXPECT_TRUE(is_empty(cq));
}

TEST_F(Removal, V93_ControlCallsGiveEioAndTheDataPathKeepsReturning) {
  inject("remove-device");
  a.qp.post(wr::write(1));
  a.qp.post(wr::recv(2));
  a.send_cq.arm();
  EXPECT_TRUE(is_empty(a.send_cq));

  ibv_port_attr port{};
  EXPECT_EQ(ibv_query_port(device.context(), 1, &port), EIO);
  EXPECT_EQ(refusal<ibv_dealloc_pd>(ibv_alloc_pd(device.context())), EIO);
  EXPECT_EQ(refusal<ibv_dereg_mr>(ibv_reg_mr(a.pd.get(), a.buffer.data(), 64, 0)), EIO);
  EXPECT_EQ(refusal<ibv_destroy_cq>(ibv_create_cq(device.context(), 1, nullptr, nullptr, 0)), EIO);
  EXPECT_EQ(qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, {})), EIO);
  EXPECT_EQ(b.qp.try_modify(to_state(IBV_QPS_RESET)), EIO);
  expect_fatal_event();
}

TEST_F(Removal, V94_UnderLoadAllThatIsOutstandingFlushesOnceTheEventIsRead) {
  constexpr uint32_t kDepth = 500;
  reconnect({.send_depth = kDepth + 1, .recv_depth = kDepth + 1});
  const Buffer near(a.pd.get(), 8 << 20);
  const Buffer far(b.pd.get(), near.size());
  b.qp.post(repeat(wr::recv(0, {far.sge()}), kDepth));
  a.qp.post(repeat(wr::send(0, {near.sge()}), kDepth));
  ASSERT_TRUE(match(a.send_cq.wait(1), succeeded(0)));
  ASSERT_TRUE(match(b.recv_cq.wait(1), succeeded(0)));

  inject("remove-device");
  expect_fatal_event();
  a.qp.post(wr::send(kDepth));
  b.qp.post(wr::recv(kDepth));
  for (const Cq* cq : {&a.send_cq, &b.recv_cq}) {
    const std::vector<ibv_wc> rest = cq->wait(kDepth);
    const size_t done = std::ranges::count(rest, IBV_WC_SUCCESS, &ibv_wc::status);
    EXPECT_TRUE(match(rest, succeeded(1, done) + flushed(done + 1, kDepth - done)));
    EXPECT_EQ(rest.back().status, IBV_WC_WR_FLUSH_ERR);
  }
}

TEST_F(Removal, V132_AUdQpFlushesOnceTheEventIsRead) {
  reconnect({.type = IBV_QPT_UD});
  b.qp.post(repeat(wr::recv(1), 2));
  inject("remove-device");
  expect_fatal_event();
  EXPECT_TRUE(yields(b.recv_cq, flushed(1, 2)));
  EXPECT_EQ(b.qp.state(), IBV_QPS_ERR);
}

TEST_F(Removal, EventsOfTheFlushFollowTheDevicesOwn) {
  constexpr size_t kQps = 20;
  const Srq srq(a.pd.get(), 1);
  const Cq cq(device, 1000);
  std::vector<Qp> qps;
  for (size_t count = 0; count < kQps; ++count)
    qps.emplace_back(a.make_qp(cq, cq, {.srq = srq})).modify(to_init({}));
  inject("remove-device");

  expect_fatal_event();
  for (const Qp& qp : qps) EXPECT_EQ(take_events(IBV_EVENT_QP_LAST_WQE_REACHED, qp.get()), 1u);
}

}  // namespace
}  // namespace mana::test

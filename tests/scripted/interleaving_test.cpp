// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Verbs, failures and events that arrive in the middle of something else.
#include <atomic>
#include <chrono>
#include <thread>

#include "tests/scripted/script.h"

namespace mana::test {
namespace {

TEST(Interleaving, V53_AFailureIsReportedWhileOtherQpsFillEveryPoll) {
  Script s(Format::kLegacy);
  PlayedQp& busy = s.connect(s.add_qp(s.cq, s.cq));
  s.qp.post(signaled(1));
  s.qp.fail_send(VendorError::kRxRemoteAccessNak, kFirstPsn);

  bool reported = false;
  for (uint32_t round = 0; round < 1000 && !reported; ++round) {
    busy.post(receive(2));
    busy.deliver(32 * round);
    reported = s.cq.take(1) == "1 remote access error";
  }
  EXPECT_TRUE(reported);
}

TEST(Interleaving, V68_AFatalEventFromBeforeTheResetLeavesAQpInRtrAlone) {
  Rig rig;
  const Device device = rig.open();
  const Pd pd = make_pd(device);
  const Cq cq(device, 16);
  const Qp qp(device, pd.get(), cq, cq);
  qp.connect_to(qp.address());
  ASSERT_TRUE(rig.kernel().make_qp_fatal(qp.number()));
  rig.settle();
  qp.move_to(IBV_QPS_RESET);
  qp.modify(to_init({}));
  qp.modify(to_rtr(qp.address(), {}));
  ASSERT_EQ(device.wait_event().event_type, IBV_EVENT_QP_FATAL);
  EXPECT_EQ(qp.state(), IBV_QPS_RTR);
}

// This firmware writes no error CQE, so the event is all that tells of the failure.
TEST(Interleaving, V91_AFatalEventOfTheNewConnectionFlushesAReusedQpInRtr) {
  for (const bool failed_before : {false, true}) {
    Rig rig({.profile = sim::Profile::kOldest});
    const Device device = rig.open();
    const Pd pd = make_pd(device);
    const Cq cq(device, 16);
    const Qp qp(device, pd.get(), cq, cq);
    const auto fail = [&] {
      ASSERT_TRUE(rig.kernel().make_qp_fatal(qp.number()));
      rig.settle();
    };
    qp.connect_to(qp.address());
    if (failed_before) fail();
    qp.move_to(IBV_QPS_RESET);
    qp.modify(to_init({}));
    qp.modify(to_rtr(qp.address(), {}));
    if (failed_before) device.wait_event();
    qp.post(wr::recv(1));
    fail();
    ASSERT_EQ(device.wait_event().event_type, IBV_EVENT_QP_FATAL);
    EXPECT_EQ(describe(cq.poll()), "1 flushed");
    EXPECT_EQ(qp.state(), IBV_QPS_ERR);
  }
}

TEST(Interleaving, V87_PollingInsideAPostBatchDoesNotDeadlockWithAReset) {
  Script s(unheard(Format::kLegacy), {.send_ops = kAllSendOps});
  s.qp.post(signaled(1));
  s.qp.fail_send(VendorError::kRxRemoteAccessNak, kFirstPsn);
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(s.qp);
  std::atomic<bool> started{false};
  std::thread poster([&] {
    ibv_wr_start(qp);
    started = true;
    // Time for the reset to reach the send lock; either order must work.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    s.cq.poll();
    ibv_wr_abort(qp);
  });
  while (!started) std::this_thread::yield();
  s.qp.move_to(IBV_QPS_RESET);
  poster.join();
  EXPECT_EQ(s.cq.take(), "");
}

TEST(Interleaving, V86_AQpCanBeCreatedResetAndDestroyedInsideAPollBatch) {
  Rig rig;
  const Device device = rig.open();
  const Pd pd = make_pd(device);
  const Cq cq = make_extended_cq(device, 16);
  const Qp qp(device, pd.get(), cq, cq);
  qp.connect_to(qp.address());
  qp.post(wr::write(1));
  qp.post(wr::write(2));
  rig.settle();
  ibv_poll_cq_attr attr{};
  ASSERT_EQ(ibv_start_poll(as_extended(cq), &attr), 0);
  {
    const Qp another(device, pd.get(), cq, cq);
    another.connect_to(another.address());
    another.move_to(IBV_QPS_RESET);
  }
  EXPECT_EQ(as_extended(cq)->wr_id, 1);
  ASSERT_EQ(ibv_next_poll(as_extended(cq)), 0);
  EXPECT_EQ(as_extended(cq)->wr_id, 2);
  ibv_end_poll(as_extended(cq));
}

}  // namespace
}  // namespace mana::test

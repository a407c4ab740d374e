// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Teardown : public Pair {
 protected:
  // Leaves a QP, connected to itself, with three unpolled completions of each kind and a SEND that
  // waits for a receive.
  void leave_work_on(const Qp& qp) {
    qp.connect_to(qp.address());
    qp.post(repeat(wr::recv(100), 3));
    qp.post(repeat(wr::send(100), 4));
    settle();
  }

  // Requests that cannot finish, with the PSNs and ring offsets that leave_work_on() used.
  void expect_nothing_inherited(const Qp& qp, const Cq& cq) {
    b.renew({});
    connect(qp, b.qp);
    qp.post(repeat(wr::recv(0), 3));
    qp.post(repeat(wr::send(3), 3));
    settle();
    ASSERT_TRUE(is_empty(cq));

    b.qp.post(repeat(wr::send(0), 3));
    ASSERT_TRUE(yields(cq, succeeded(0, 3)));
    b.qp.post(repeat(wr::recv(0), 3));
    ASSERT_TRUE(yields(cq, succeeded(3, 3)));
  }
};

TEST_F(Teardown, V67_NothingFromBeforeAResetAppearsAfterIt) {
  const Cq cq(device, 32);
  const Qp qp = a.make_qp(cq, cq);
  for (const size_t polled : {0, 1, 4, 5}) {
    SCOPED_TRACE(polled);
    leave_work_on(qp);
    cq.wait(polled);
    qp.move_to(IBV_QPS_RESET);
    expect_nothing_inherited(qp, cq);
    qp.move_to(IBV_QPS_RESET);
  }
}

TEST_F(Teardown, V67_OtherQpsOfTheCqLoseNothing) {
  const Cq cq(device, 96);
  Qp destroyed = a.make_qp(cq, cq);
  const Qp kept = a.make_qp(cq, cq);
  const Qp reset = a.make_qp(cq, cq);
  for (const Qp* qp : {&std::as_const(destroyed), &kept, &reset}) qp->connect_to(qp->address());
  for (uint64_t id = 0; id < 5; ++id) {
    for (const Qp* qp : {&std::as_const(destroyed), &kept, &reset}) {
      qp->post(wr::recv(id));
      qp->post(wr::send(id).unsignaled());
    }
    settle();
  }
  reset.move_to(IBV_QPS_RESET);
  destroyed.destroy();
  EXPECT_TRUE(match(of_qp(cq.wait(5), kept.number()), succeeded(0, 5)));
  EXPECT_TRUE(is_empty(cq));
}

TEST_F(Teardown, V68_AResetMidwayThroughAFlushRestoresAHealthyQp) {
  const uint32_t sends = a.qp.granted().max_send_wr;
  const uint32_t receives = a.qp.granted().max_recv_wr;
  for (const uint32_t psn : {5U, 0xff'fffaU, 0U}) {
    a.qp.post(repeat(wr::recv(100), receives));
    a.qp.post(repeat(wr::read(100, {a.buffer.sge(0, 8)}, {}), sends));
    a.send_cq.wait(2);
    a.recv_cq.wait(2);
    a.qp.move_to(IBV_QPS_RESET);
    b.qp.move_to(IBV_QPS_RESET);
    while (device.try_event()) continue;
    connect(a.qp, b.qp, {.psn = psn});

    a.qp.post(repeat(wr::recv(0), receives));
    a.qp.post(repeat(prepare(IBV_WR_RDMA_READ, 0, 8), sends));
    b.qp.post(repeat(wr::send(0), receives));
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, sends)));
    ASSERT_TRUE(yields(a.recv_cq, succeeded(0, receives)));
    ASSERT_TRUE(yields(b.send_cq, succeeded(0, receives)));
  }
}

TEST_F(Teardown, V68_AFatalEventFromBeforeTheResetLeavesTheNewConnectionAlone) {
  a.qp.post(wr::write(1, {a.buffer.sge(0, 8)}, {}));
  settle();
  for (const Qp* qp : {&a.qp, &b.qp}) qp->move_to(IBV_QPS_RESET);
  connect(a.qp, b.qp);
  wait_for_fatal(b.qp);
  EXPECT_EQ(b.qp.state(), IBV_QPS_RTS);
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Teardown, V69_DestroySucceedsInEveryStateAndCompletesNothing) {
  const std::function<void(const Qp&)> preparations[] = {[](const Qp&) {},
                                                         [](const Qp& qp) {
                                                           qp.modify(to_init({}));
                                                           qp.post(wr::recv(1));
                                                         },
                                                         [](const Qp& qp) {
                                                           qp.modify(to_init({}));
                                                           qp.modify(to_rtr(qp.address(), {}));
                                                           qp.post(wr::recv(1));
                                                         },
                                                         [&](const Qp& qp) { leave_work_on(qp); },
                                                         [&](const Qp& qp) {
                                                           leave_work_on(qp);
                                                           qp.move_to(IBV_QPS_ERR);
                                                         }};
  const Cq cq(device, 32);
  for (const auto& prepare_qp : preparations) {
    prepare_qp(a.make_qp(cq, cq));
    settle();
    EXPECT_TRUE(is_empty(cq));
  }
}

TEST_F(Teardown, V69_NothingIsWrittenAfterDestroy) {
  const Buffer near(a.pd.get(), 4 << 20);
  const Buffer far(b.pd.get(), near.size());
  far.fill(1);
  a.qp.post(repeat(wr::read(0, {near.sge()}, far.remote()), 8));
  b.qp.post(repeat(wr::write(0, {far.sge()}, near.remote()), 8));
  a.qp.destroy();
  near.clear();
  settle();
  EXPECT_TRUE(near.is_blank());
  EXPECT_TRUE(is_empty(a.send_cq));
}

TEST_F(Teardown, V70_AQpThatReusesANumberInheritsNothing) {
  const Cq cq(device, 32);
  settle();  // makes its own QP now, not between the two below
  for (int attempt = 0; attempt < 100; ++attempt) {
    Qp qp = a.make_qp(cq, cq);
    const uint32_t number = qp.number();
    leave_work_on(qp);
    qp.destroy();
    qp = a.make_qp(cq, cq);
    if (qp.number() == number) return expect_nothing_inherited(qp, cq);
  }
  GTEST_SKIP() << "this device does not reuse QP numbers soon";
}

TEST_F(Teardown, V71_AnObjectInUseIsBusyAndStaysUsable) {
  Endpoint side(device, Role::kRequester, {.notified = true});
  side.qp.connect_to(side.qp.address());
  EXPECT_EQ(ibv_destroy_cq(side.send_cq), EBUSY);
  EXPECT_EQ(ibv_destroy_cq(side.recv_cq), EBUSY);
  EXPECT_EQ(ibv_destroy_comp_channel(side.channel.get()), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(side.pd.get()), EBUSY);
  side.recv_cq.arm();
  side.qp.post(wr::recv(1));
  side.qp.post(wr::send(2));
  EXPECT_EQ(wait_cq_event(device, side.channel.get()), side.recv_cq.get());
  EXPECT_TRUE(yields(side.send_cq, succeeded(2)));
}

TEST_F(Teardown, V71_AQpOrARegionAloneHoldsItsPd) {
  a.buffer.deregister();
  EXPECT_EQ(ibv_dealloc_pd(a.pd.get()), EBUSY);
  b.qp.destroy();
  EXPECT_EQ(ibv_dealloc_pd(b.pd.get()), EBUSY);
}

TEST_F(Teardown, V74_RemoteWritingNeedsLocalWriting) {
  for (const int access : {IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_ATOMIC})
    EXPECT_EQ(refusal<ibv_dereg_mr>(ibv_reg_mr(a.pd.get(), a.buffer.data(), 64, access)), EINVAL);
  const int optional = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING;
  EXPECT_EQ(refusal<ibv_dereg_mr>(ibv_reg_mr(a.pd.get(), a.buffer.data(), 64, optional)), 0);
}

TEST_F(Teardown, V74_AKeyThatWorkedFailsOnceDeregistered) {
  const Send write = prepare(IBV_WR_RDMA_WRITE, 1, 100);
  a.qp.post(write);
  ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
  b.buffer.deregister();
  a.buffer.fill(1);
  a.qp.post(write);
  EXPECT_TRUE(yields(a.send_cq, failed(1, IBV_WC_REM_ACCESS_ERR)));
  EXPECT_TRUE(b.buffer.is_blank());
}

}  // namespace
}  // namespace mana::test

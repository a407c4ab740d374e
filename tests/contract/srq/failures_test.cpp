// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Bad buffers, QPs that stop, and the two events of an SRQ.
#include "tests/support/fixture/shared.h"

namespace mana::test {
namespace {

class SrqFailures : public SharedPair {
 protected:
  // A sound buffer, this one and two more meet three messages. Only the first may get through.
  void expect_refusal(const Sges& sges, ibv_wc_status status,
                      const std::function<void()>& after_posting = {}) {
    const Link link = make_link();
    inbox.clear();
    srq.post({buffer(0), wr::recv(1, sges), buffer(2), buffer(3)});
    if (after_posting) after_posting();
    link.sender.post(messages(0, 3));
    settle();
    EXPECT_TRUE(match(of_qp(arrivals.wait(2), link.receiver.number()),
                      succeeded(0) + Outcomes{{1, status}}));
    EXPECT_EQ(link.receiver.state(), IBV_QPS_ERR);
    EXPECT_EQ(wait_for_last_wqe(link), 1U);
    EXPECT_TRUE(is_empty(arrivals));
    EXPECT_TRUE(is_blank(inbox.bytes(kSlotBytes)));
    EXPECT_TRUE(holds_only(2, 2));
  }

  size_t wait_for_last_wqe(const Link& link) {
    return wait_for_events(IBV_EVENT_QP_LAST_WQE_REACHED, link.receiver.get());
  }
  size_t last_wqe_events(const Qp& qp) {
    settle();
    return take_events(IBV_EVENT_QP_LAST_WQE_REACHED, qp.get());
  }
  size_t limit_events() {
    settle();
    return take_events(IBV_EVENT_SRQ_LIMIT_REACHED, srq.get());
  }
};

TEST_F(SrqFailures, V103_ABadKeyPdRangeOrRightFailsTheBufferAndItsQpAlone) {
  const Buffer read_only(b.pd.get(), kSlotBytes, IBV_ACCESS_REMOTE_READ);
  const auto with_key = [&](uint32_t lkey) {
    return ibv_sge{b.buffer.sge().addr, kSlotBytes, lkey};
  };
  const uint32_t key = b.buffer.sge().lkey;
  const Sges flawed[] = {{with_key(0)},
                         {with_key(UINT32_MAX)},
                         {with_key(key ^ 1)},
                         {a.buffer.sge(0, kSlotBytes)},
                         {read_only.sge()},
                         {b.buffer.sge(-1, kSlotBytes)},
                         {b.buffer.sge(b.buffer.size() - 100, kSlotBytes)},
                         {b.buffer.sge(b.buffer.size() - kSlotBytes + 1, kSlotBytes)},
                         {{UINT64_MAX - 9, kSlotBytes, key}},
                         {inbox.sge(0, 0), a.buffer.sge(0, 9), b.buffer.sge(0, kSlotBytes - 9)}};
  for (const Sges& sges : flawed) {
    SCOPED_TRACE(&sges - flawed);
    expect_refusal(sges, IBV_WC_LOC_PROT_ERR);
    EXPECT_TRUE(a.buffer.is_blank() && b.buffer.is_blank() && read_only.is_blank());
  }
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(SrqFailures, V103_ARegionThatIsDeregisteredAfterThePostIsNotWritten) {
  Buffer doomed(b.pd.get(), kSlotBytes);
  {
    const Link link = make_link();
    srq.post(wr::recv(1, {doomed.sge()}));
    deliver(link, 0);
    ASSERT_TRUE(yields(arrivals, succeeded(1)));
  }
  doomed.clear();
  expect_refusal({doomed.sge()}, IBV_WC_LOC_PROT_ERR, [&] { doomed.deregister(); });
  EXPECT_TRUE(doomed.is_blank());
}

TEST_F(SrqFailures, V103_ABufferThatIsTooShortFailsAndIsNotOverrun) {
  expect_refusal({}, IBV_WC_LOC_LEN_ERR);
  expect_refusal({b.buffer.sge(0, 200), b.buffer.sge(200, 54)}, IBV_WC_LOC_LEN_ERR);
  EXPECT_TRUE(is_blank(b.buffer.bytes(254)));
}

TEST_F(SrqFailures, V103_AMessageLongerThanEveryBufferFailsBothEnds) {
  const Link link = make_link();
  srq.post(buffers(0, 3));
  const Buffer huge(a.pd.get(), 1 << 20);
  link.sender.post(wr::send(1, {huge.sge()}));
  EXPECT_TRUE(yields(sends, failed(1, IBV_WC_REM_OP_ERR)));
  if (has_error_cqes()) {
    EXPECT_TRUE(yields(arrivals, failed(0, IBV_WC_LOC_LEN_ERR)));
  }
  EXPECT_EQ(wait_for_last_wqe(link), 1U);
  EXPECT_TRUE(is_empty(arrivals));
  EXPECT_TRUE(has_error_cqes() ? holds_only(1, 2) : holds_only(0, 3));
}

TEST_F(SrqFailures, V100_AKeyThatCannotBeInvalidatedFailsABuffer) {
  const Link link = make_link();
  srq.post(buffers(0, 3));
  link.sender.post(wr::send_with_inv(1, {}, 0x7654'3210));
  EXPECT_TRUE(yields(sends, failed(1, IBV_WC_REM_OP_ERR)));
  if (has_error_cqes()) {
    EXPECT_TRUE(yields(arrivals, failed(0, IBV_WC_REM_INV_REQ_ERR)));
  }
  EXPECT_EQ(wait_for_last_wqe(link), 1U);
  EXPECT_TRUE(has_error_cqes() ? holds_only(1, 2) : holds_only(0, 3));
}

TEST_F(SrqFailures, V104_ErrResetAndDestroyTakeNothingFromTheSrq) {
  srq.post(buffers(0, 4));
  Link links[] = {make_link(), make_link(), make_link()};
  links[0].receiver.move_to(IBV_QPS_ERR);
  links[1].receiver.move_to(IBV_QPS_RESET);
  links[2].receiver.destroy();
  settle();
  EXPECT_TRUE(is_empty(arrivals));
  EXPECT_TRUE(holds_only(0, 4));
}

TEST_F(SrqFailures, V104_ResetAndDestroyDropUnpolledMessagesAndLeaveTheirBuffers) {
  srq.post(buffers(0, 6));
  Link links[] = {make_link(), make_link()};
  for (const Link& link : links) deliver(link, 0, 2);
  links[0].receiver.move_to(IBV_QPS_RESET);
  links[1].receiver.destroy();
  EXPECT_TRUE(is_empty(arrivals));
  EXPECT_TRUE(holds_only(0, 6));
}

TEST_F(SrqFailures, V104_ABufferGoesToTheNextWaitingQpIfTheFirstIsResetOrDestroyed) {
  const Cq other(device, 8, b.channel.get());
  srq.post(buffer(0));
  ASSERT_TRUE(holds_only(0, 1));
  for (const bool resets : {false, true}) {
    Link first = make_link();
    const Link next = make_link(srq, other);
    deliver(first, 0);
    deliver(next, 1);
    ASSERT_TRUE(is_empty(arrivals) && is_empty(other));
    other.arm();
    srq.post(buffer(2));
    resets ? first.receiver.move_to(IBV_QPS_RESET) : first.receiver.destroy();
    ASSERT_EQ(wait_cq_event(device, b.channel.get()), other.get());
    ASSERT_TRUE(receives(next, other, 2, 1));
  }
}

TEST_F(SrqFailures, V104_AQpThatIsResetWhileMessagesWaitIsAsNew) {
  const Link link = make_link(srq, arrivals, 300);
  for (uint64_t round = 0; round < 3; ++round) {
    srq.post(buffers(round * 200, 200));
    link.sender.post(messages(round, 210));
    ASSERT_TRUE(receives(link, arrivals, round * 200, round, 200));
    settle();
    ASSERT_TRUE(is_empty(arrivals));
    if (round == 1) link.receiver.move_to(IBV_QPS_ERR);
    for (const Qp* qp : {&link.sender, &link.receiver}) qp->move_to(IBV_QPS_RESET);
    connect(link.sender, link.receiver);
  }
}

TEST_F(SrqFailures, V105_AMoveToErrRaisesLastWqeOnceWithoutAPollAndAgainAfterAReset) {
  srq.post(buffer(0));
  const Link link = make_link();
  for (int life = 0; life < 3; ++life) {
    EXPECT_EQ(last_wqe_events(link.receiver), 0U);
    link.receiver.move_to(IBV_QPS_ERR);
    EXPECT_EQ(wait_for_last_wqe(link), 1U);
    link.receiver.move_to(IBV_QPS_ERR);
    EXPECT_TRUE(is_empty(arrivals));
    link.receiver.move_to(IBV_QPS_RESET);
    link.receiver.modify(to_init({}));
    if (life == 0) link.receiver.connect_to(link.sender.address());
  }
  link.sender.move_to(IBV_QPS_ERR);
  EXPECT_EQ(last_wqe_events(link.sender), 0U);
}

TEST_F(SrqFailures, V105_AQpThatFailsByItselfRaisesItToo) {
  srq.post(buffers(0, 2));
  const Link as_requester = make_link();
  as_requester.receiver.post(wr::write(1, {b.buffer.sge(0, 8)}, {}));
  EXPECT_TRUE(yields(sends, failed(1, IBV_WC_REM_ACCESS_ERR)));
  EXPECT_EQ(wait_for_last_wqe(as_requester), 1U);

  const Link as_responder = make_link();
  as_responder.sender.post(wr::write(1, {a.buffer.sge(0, 8)}, {}));
  EXPECT_EQ(wait_for_last_wqe(as_responder), 1U);
  EXPECT_EQ(take_events(IBV_EVENT_QP_FATAL, as_responder.receiver.get()), 1U);
  EXPECT_TRUE(is_empty(arrivals));
  EXPECT_EQ(last_wqe_events(as_requester.receiver) + last_wqe_events(as_responder.receiver), 0U);
  EXPECT_TRUE(holds_only(0, 2));
}

TEST_F(SrqFailures, V105_MessagesThatArrivedBeforeErrCanBePolledOnceItIsRaised) {
  srq.post(buffers(0, 5));
  const Link link = make_link();
  deliver(link, 0, 3);
  link.receiver.move_to(IBV_QPS_ERR);
  wait_for_last_wqe(link);
  const std::vector<ibv_wc> got = arrivals.poll();
  ASSERT_EQ(got.size(), 3U);
  for (uint64_t id = 0; id < 3; ++id) EXPECT_TRUE(is_arrival(got[id], link, id, id));
  EXPECT_TRUE(holds_only(3, 2));
}

// The sender has been told that they arrived.
TEST_F(SrqFailures, V105_AfterItOnlyTheMessagesThatWereWaitingTakeBuffers) {
  const Link link = make_link();
  srq.post(buffers(0, 2));
  deliver(link, 0, 5);
  ASSERT_TRUE(receives(link, arrivals, 0, 0, 2));
  link.receiver.move_to(IBV_QPS_ERR);
  wait_for_last_wqe(link);
  ASSERT_TRUE(is_empty(arrivals));
  link.sender.post(messages(5, 2));
  srq.post(buffers(2, 7));
  settle();
  EXPECT_TRUE(receives(link, arrivals, 2, 2, 3));
  EXPECT_TRUE(holds_only(5, 4));
}

TEST_F(SrqFailures, V106_TheLimitRaisesOneEventWhenFewerBuffersAreLeftAndCanBeArmedAgain) {
  const Link link = make_link();
  srq.post(buffers(0, 12));
  uint64_t taken = 0;
  const auto events_down_to = [&](uint64_t left) {
    for (; taken < 12 - left; ++taken) {
      deliver(link, taken);
      EXPECT_TRUE(receives(link, arrivals, taken, taken));
    }
    return limit_events();
  };
  for (const uint32_t limit : {10, 6}) {
    srq.arm(limit);
    EXPECT_EQ(events_down_to(limit), 0U);
    EXPECT_EQ(srq.query().srq_limit, limit);
    EXPECT_EQ(events_down_to(limit - 1), 1U);
    EXPECT_EQ(srq.query().srq_limit, 0U);
    EXPECT_EQ(events_down_to(limit - 2), 0U);
  }
  srq.arm(3);
  srq.arm(0);
  EXPECT_EQ(events_down_to(1), 0U);
  srq.arm(5);
  EXPECT_EQ(events_down_to(0), 1U);
}

TEST_F(SrqFailures, V106_ABadModifyChangesNothing) {
  const uint32_t depth = srq.granted().max_wr;
  srq.post(buffers(0, 9));
  srq.arm(3);
  EXPECT_EQ(srq.try_modify({.srq_limit = depth + 1}, IBV_SRQ_LIMIT), EINVAL);
  EXPECT_EQ(srq.try_modify({2 * depth, 1, 5}, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), EINVAL);
  EXPECT_EQ(srq.try_modify({.srq_limit = 5}, IBV_SRQ_LIMIT | 1 << 9), EINVAL);
  EXPECT_EQ(srq.try_modify({.srq_limit = 5}, 0), 0);
  EXPECT_TRUE(srq.query().srq_limit == 3 && srq.query().max_wr == depth);
}

TEST_F(SrqFailures, V107_DestroyTakesBackTheEventsThatWereNotRead) {
  device.set_idle({});
  const Srq other(b.pd.get(), 1);
  const Link kept = make_link(other, arrivals);
  {
    const Link link = make_link();
    srq.post(buffer(0));
    srq.arm(1);
    deliver(link, 0);
    ASSERT_TRUE(receives(link, arrivals, 0, 0));
    kept.receiver.move_to(IBV_QPS_ERR);
    link.receiver.move_to(IBV_QPS_ERR);
  }
  srq.destroy();
  const ibv_async_event event = device.wait_event();
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
  EXPECT_EQ(event.element.qp, kept.receiver.get());
  EXPECT_FALSE(is_readable(device.context()->async_fd));
}

}  // namespace
}  // namespace mana::test

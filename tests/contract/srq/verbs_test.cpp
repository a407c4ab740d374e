// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Creating, posting to and destroying an SRQ, and the QPs that use one.
#include "tests/support/fixture/shared.h"

namespace mana::test {
namespace {

class SrqVerbs : public SharedPair {
 protected:
  static constexpr uint32_t kTypeAndPd = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD;

  int srq_refusal(uint32_t depth, uint32_t sges) const {
    ibv_srq_init_attr init{.attr = {depth, sges}};
    return refusal<ibv_destroy_srq>(ibv_create_srq(b.pd.get(), &init));
  }

  int extended_refusal(uint32_t mask, ibv_srq_type type) const {
    ibv_srq_init_attr_ex init{
        .attr = {1, 1}, .comp_mask = mask, .srq_type = type, .pd = b.pd.get(), .cq = arrivals};
    return refusal<ibv_destroy_srq>(ibv_create_srq_ex(device.context(), &init));
  }
};

TEST_F(SrqVerbs, V96_TheDevicesLimitsCanBeReachedAndNotPassed) {
  const ibv_device_attr limits = device.attributes();
  ASSERT_GT(limits.max_srq, 0);
  EXPECT_EQ(srq_refusal(limits.max_srq_wr, limits.max_srq_sge), 0);
  EXPECT_EQ(srq_refusal(limits.max_srq_wr + 1, 1), EINVAL);
  EXPECT_EQ(srq_refusal(1, limits.max_srq_sge + 1), EINVAL);
  EXPECT_EQ(srq_refusal(UINT32_MAX, UINT32_MAX), EINVAL);
  EXPECT_EQ(srq_refusal(0, 1), EINVAL);
  EXPECT_EQ(srq_refusal(1, 0), 0);
}

TEST_F(SrqVerbs, V96_CreateGrantsAtLeastWhatWasAskedAndQueryAgrees) {
  for (const uint32_t depth : {1, 3, 4096}) {
    const Srq other(b.pd.get(), depth, 2);
    EXPECT_GE(other.granted().max_wr, depth);
    EXPECT_GE(other.granted().max_sge, 2U);
    const ibv_srq_attr attr = other.query();
    EXPECT_EQ(attr.max_wr, other.granted().max_wr);
    EXPECT_EQ(attr.max_sge, other.granted().max_sge);
    EXPECT_EQ(attr.srq_limit, 0U);
  }
}

TEST_F(SrqVerbs, V96_BothCreateCallsMakeAWorkingSrqAndIgnoreTheLimit) {
  ibv_srq_init_attr plain{this, {8, 1, 4}};
  ibv_srq_init_attr_ex extended{this, {8, 1, 4}, kTypeAndPd, IBV_SRQT_BASIC, b.pd.get()};
  for (ibv_srq* created :
       {ibv_create_srq(b.pd.get(), &plain), ibv_create_srq_ex(device.context(), &extended)}) {
    const Owned<ibv_srq, ibv_destroy_srq> other(checked(created, "creating an SRQ"));
    EXPECT_TRUE(other->srq_context == this && other->pd == b.pd.get());
    EXPECT_EQ(other->context, device.context());
    const Link link = make_link(created, arrivals);
    std::vector chain = buffers(7, 1);
    ASSERT_EQ(post_chain<Recv>(created, chain, ibv_post_srq_recv).error, 0);
    deliver(link, 0);
    EXPECT_TRUE(receives(link, arrivals, 7, 0));
    EXPECT_EQ(take_events(IBV_EVENT_SRQ_LIMIT_REACHED, created), 0U);
  }
}

TEST_F(SrqVerbs, V96_OnlyTheBasicTypeIsOffered) {
  EXPECT_EQ(extended_refusal(kTypeAndPd | IBV_SRQ_INIT_ATTR_CQ, IBV_SRQT_XRC), EOPNOTSUPP);
  EXPECT_EQ(extended_refusal(kTypeAndPd | IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM, IBV_SRQT_TM),
            EOPNOTSUPP);
  EXPECT_EQ(extended_refusal(kTypeAndPd | 1U << 20, IBV_SRQT_BASIC), EOPNOTSUPP);
  EXPECT_EQ(extended_refusal(IBV_SRQ_INIT_ATTR_TYPE, IBV_SRQT_BASIC), EOPNOTSUPP);
}

TEST_F(SrqVerbs, V97_ExactlyTheGrantedNumberFitAndPollingMakesRoom) {
  const Srq small(b.pd.get(), 5);
  const uint32_t depth = small.granted().max_wr;
  const Link link = make_link(small, arrivals);
  const Posted posted = small.try_post(buffers(0, depth + 2));
  EXPECT_EQ(posted.error, ENOMEM);
  ASSERT_EQ(posted.accepted, depth);
  for (uint64_t id = 0; id < 4 * uint64_t{depth}; id += 2) {
    deliver(link, id, 2);
    ASSERT_TRUE(receives(link, arrivals, id, id, 2));
    ASSERT_EQ(small.try_post(buffers(id + depth, 3)).accepted, 2U);
  }
}

TEST_F(SrqVerbs, V97_AListStopsAtItsFirstBadRequest) {
  std::vector chain = buffers(0, 4);
  chain[2].sges.resize(srq.granted().max_sge + 1);
  const Posted posted = srq.try_post(chain);
  EXPECT_EQ(posted.error, EINVAL);
  EXPECT_EQ(posted.accepted, 2U);

  ibv_recv_wr negative{.num_sge = -1};
  ibv_recv_wr* bad = nullptr;
  EXPECT_EQ(ibv_post_srq_recv(srq, &negative, &bad), EINVAL);
  EXPECT_EQ(bad, &negative);
  srq.post(buffer(2));
  EXPECT_TRUE(holds_only(0, 3));
}

TEST_F(SrqVerbs, V98_AQpOfAnSrqHasNoReceiveQueue) {
  const Link link = make_link();
  const Posted posted = link.receiver.try_post(buffers(0, 2));
  EXPECT_EQ(posted.error, EINVAL);
  EXPECT_EQ(posted.accepted, 0U);
  link.receiver.move_to(IBV_QPS_ERR);
  EXPECT_EQ(link.receiver.try_post(buffer(0)), EINVAL);
  EXPECT_TRUE(is_empty(arrivals));
}

TEST_F(SrqVerbs, V98_ItsReceiveCapabilitiesAreIgnoredAndAQueryNamesTheSrq) {
  const Qp qp =
      b.make_qp(sends, arrivals, {.recv_depth = UINT32_MAX, .recv_sges = UINT32_MAX, .srq = srq});
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  ASSERT_EQ(ibv_query_qp(qp, &attr, IBV_QP_CAP, &init), 0);
  EXPECT_TRUE(init.srq == srq.get() && qp.get()->srq == srq.get());
  EXPECT_EQ(qp.granted().max_recv_wr | attr.cap.max_recv_wr | init.cap.max_recv_wr, 0U);
  EXPECT_GE(attr.cap.max_send_wr, QpOptions().send_depth);
}

TEST_F(SrqVerbs, V98_ItSendsAsAnyQpDoes) {
  b.renew({.inline_bytes = 64, .send_ops = kRcSendOps, .srq = srq});
  a.renew({});
  connect(a.qp, b.qp);
  EXPECT_TRUE(carries_traffic(b, a));
  post_batch(b.qp, {wr::write(0, {b.buffer.sge(0, 64)}, a.buffer.remote(8000)).inlined(),
                    wr::read(1, {b.buffer.sge(8000, 64)}, a.buffer.remote(8000))});
  EXPECT_TRUE(yields(b.send_cq, succeeded(0, 2)));
  EXPECT_TRUE(holds(b.buffer.bytes(8000, 64), 0xc0ffee));
  b.qp.destroy();
}

TEST_F(SrqVerbs, V98_OnlyAnRcQpOfTheSameContextTakesOne) {
  for (const ibv_qp_type type : {IBV_QPT_UC, IBV_QPT_UD}) {
    EXPECT_EQ(qp_refusal(init_attributes(b.pd.get(), sends, arrivals,
                                         {.send_sges = 1, .type = type, .srq = srq})),
              EOPNOTSUPP);
  }
  const Device other;
  const Pd pd = make_pd(other);
  const Cq cq(other, 32);
  EXPECT_EQ(qp_refusal(init_attributes(pd.get(), cq, cq, {.srq = srq})), EINVAL);
}

TEST_F(SrqVerbs, V107_AnSrqIsBusyWhileAQpUsesItAndHoldsItsPd) {
  srq.post(buffers(0, 2));
  {
    const Link link = make_link();
    ASSERT_EQ(ibv_destroy_srq(srq), EBUSY);
    deliver(link, 0);
    EXPECT_TRUE(receives(link, arrivals, 0, 0));
  }
  srq.destroy();
  EXPECT_TRUE(is_empty(arrivals));

  const Pd pd = make_pd(device);
  const Srq unused(pd.get(), 1);
  ASSERT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
  const Pd parent = make_parent_domain(pd.get(), nullptr);
  const Srq of_parent(parent.get(), 1);
  ASSERT_EQ(ibv_dealloc_pd(parent.get()), EBUSY);
}

}  // namespace
}  // namespace mana::test

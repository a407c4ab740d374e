// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <cstring>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Posting : public Pair {
 protected:
  Sges too_many_sges() const { return Sges(a.qp.granted().max_send_sge + 1, a.buffer.sge(0, 1)); }
};

TEST_F(Posting, V1_FailuresArePositiveErrnos) {
  renew();
  EXPECT_EQ(a.qp.try_post(wr::send(1)), EINVAL);
  EXPECT_EQ(a.qp.try_post(wr::recv(1)), EINVAL);
  EXPECT_EQ(a.qp.try_modify(to_rts({})), EINVAL);
  EXPECT_EQ(ibv_destroy_cq(a.send_cq), EBUSY);
}

TEST_F(Posting, V1_ArmingACqWithoutAChannelSucceeds) {
  EXPECT_EQ(ibv_req_notify_cq(a.send_cq, 0), 0);
  EXPECT_EQ(ibv_req_notify_cq(b.recv_cq, 1), 0);
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Posting, V2_AnUnsupportedQpTypeIsEopnotsupp) {
  for (const ibv_qp_type type : {IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV, IBV_QPT_DRIVER}) {
    EXPECT_EQ(qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, {.type = type})),
              EOPNOTSUPP)
        << "type " << type;
  }
}

TEST_F(Posting, V2_AnUnsupportedMaskBitIsEopnotsupp) {
  for (const uint32_t bit : {uint32_t{IBV_QP_INIT_ATTR_XRCD},
                             uint32_t{IBV_QP_INIT_ATTR_MAX_TSO_HEADER}, uint32_t{1} << 30}) {
    ibv_qp_init_attr_ex attr = init_attributes(a.pd.get(), a.send_cq, a.recv_cq, {});
    attr.comp_mask |= bit;
    EXPECT_EQ(qp_refusal(attr), EOPNOTSUPP) << "bit " << bit;
  }
}

TEST_F(Posting, V2_ARefusedQpHoldsNeitherItsPdNorItsCqs) {
  Pd pd = make_pd(device);
  CqHandle cq(checked(ibv_create_cq(device.context(), 8, nullptr, nullptr, 0), "ibv_create_cq"));
  EXPECT_EQ(qp_refusal(init_attributes(pd.get(), cq.get(), cq.get(), {.recv_sges = 1000})), EINVAL);
  EXPECT_EQ(qp_refusal(init_attributes(pd.get(), cq.get(), nullptr, {})), EINVAL);
  EXPECT_EQ(qp_refusal(init_attributes(pd.get(), nullptr, cq.get(), {})), EINVAL);
  EXPECT_EQ(ibv_destroy_cq(cq.release()), 0);
  EXPECT_EQ(ibv_dealloc_pd(pd.release()), 0);
}

TEST_F(Posting, V3_AFailedModifyChangesNothingAndMayBeRetried) {
  renew();
  a.qp.modify(to_init({}));
  // Only the kernel can tell that the index is past the end of the GID table.
  EXPECT_EQ(a.qp.try_modify(to_rtr(b.qp.address(), {.mtu = IBV_MTU_256, .gid_index = 200})),
            EINVAL);
  EXPECT_EQ(a.qp.state(), IBV_QPS_INIT);
  EXPECT_NE(a.qp.query().path_mtu, IBV_MTU_256);
  connect(a.qp, b.qp);
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Posting, V4_ASendChainStopsAtItsFirstBadRequest) {
  const Posted posted =
      a.qp.try_post({wr::write(0), wr::read(1), wr::write(2, too_many_sges()), wr::write(3)});
  EXPECT_EQ(posted.error, EINVAL);
  EXPECT_EQ(posted.accepted, 2U);
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 2)));
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Posting, V4_AReceiveChainStopsAtItsFirstBadRequest) {
  const Posted posted =
      a.qp.try_post({wr::recv(0), wr::recv(1), wr::recv(2, too_many_sges()), wr::recv(3)});
  EXPECT_EQ(posted.error, EINVAL);
  EXPECT_EQ(posted.accepted, 2U);
  b.qp.post(repeat(wr::send(0), 2));
  EXPECT_TRUE(yields(a.recv_cq, succeeded(0, 2)));
  a.qp.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(is_empty(a.recv_cq));
}

TEST_F(Posting, V5_ARefusedReadLeavesNoScatterListForTheNext) {
  reconnect({.send_depth = 1});
  b.buffer.fill(1);
  EXPECT_EQ(a.qp.try_post(wr::read(1, too_many_sges(), b.buffer.remote())), EINVAL);
  stall(0);
  ASSERT_EQ(a.qp.try_post(wr::read(1, {a.buffer.sge(0, 3000)}, b.buffer.remote())), ENOMEM);
  release();
  ASSERT_TRUE(yields(a.send_cq, succeeded(0)));

  a.qp.post(wr::read(2, {a.buffer.sge(3000, 100)}, b.buffer.remote()));
  EXPECT_TRUE(yields(a.send_cq, succeeded(2)));
  EXPECT_TRUE(is_blank(a.buffer.bytes(0, 3000)));
  EXPECT_TRUE(holds(a.buffer.bytes(3000, 100), 1));
}

TEST_F(Posting, V6_AChainOfAnyLengthIsPostedWhole) {
  reconnect({.send_depth = 1000, .recv_depth = 1000});
  for (const size_t length : {255, 256, 257, 510, 512, 1000}) {
    b.qp.post(repeat(wr::recv(0), length));
    a.qp.post(repeat(wr::send(0), length));
    ASSERT_TRUE(yields(b.recv_cq, succeeded(0, length))) << length;
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, length))) << length;
  }
}

template <class Request, class Post>
void post_and_scribble(const Qp& qp, Request request, Post post) {
  auto* wr = link(std::span(&request, 1));
  const Request before = request;
  decltype(wr) bad = nullptr;
  ASSERT_EQ(post(qp, wr, &bad), 0);
  const size_t list_bytes = request.sges.size() * sizeof(ibv_sge);
  EXPECT_EQ(std::memcmp(request.sges.data(), before.sges.data(), list_bytes), 0);
  EXPECT_TRUE(wr->wr_id == before.wr.wr_id && wr->sg_list == before.wr.sg_list &&
              wr->num_sge == before.wr.num_sge && wr->next == nullptr);
  explicit_bzero(request.sges.data(), list_bytes);
  explicit_bzero(wr, sizeof *wr);
}

TEST_F(Posting, V7_RequestsAreNotModifiedAndNotUsedAfterTheCall) {
  a.buffer.fill(1);
  stall(0);
  post_and_scribble(a.qp, wr::send(1, {a.buffer.sge(0, 10), a.buffer.sge(10, 90)}), ibv_post_send);
  b.qp.post(wr::recv(0));
  post_and_scribble(b.qp, wr::recv(1, {b.buffer.sge(0, 50), b.buffer.sge(50, 50)}), ibv_post_recv);
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 2)));
  EXPECT_TRUE(yields(b.recv_cq, succeeded(0, 2)));
  EXPECT_TRUE(holds(b.buffer.bytes(0, 100), 1));
}

TEST_F(Posting, V8_AFullQueueIsEnomemForEveryOpcode) {
  for (const ibv_wr_opcode opcode : kDataOpcodes) {
    reconnect({.send_depth = 256});
    stall(0);
    const Send request = wr::any(opcode, 1, Sges(4, a.buffer.sge(0, 1)), b.buffer.remote());
    EXPECT_EQ(a.qp.try_post(repeat(request, a.qp.granted().max_send_wr)).error, ENOMEM)
        << to_string(opcode);
  }
  a.qp.post(repeat(wr::recv(0), a.qp.granted().max_recv_wr));
  EXPECT_EQ(a.qp.try_post(wr::recv(0)), ENOMEM);
}

TEST_F(Posting, V9_AnSgeCountOutsideTheCapIsEinval) {
  Sges sges = too_many_sges();
  for (const int count : {-1, INT32_MIN, static_cast<int>(sges.size()), 256, INT32_MAX}) {
    for (const ibv_wr_opcode opcode : kDataOpcodes) {
      ibv_send_wr send{.sg_list = sges.data(), .num_sge = count, .opcode = opcode};
      ibv_send_wr* bad = nullptr;
      EXPECT_EQ(ibv_post_send(a.qp, &send, &bad), EINVAL) << count << ' ' << to_string(opcode);
      EXPECT_EQ(bad, &send);
    }
    ibv_recv_wr recv{.sg_list = sges.data(), .num_sge = count};
    ibv_recv_wr* bad = nullptr;
    EXPECT_EQ(ibv_post_recv(a.qp, &recv, &bad), EINVAL) << count;
    EXPECT_EQ(bad, &recv);
  }
  EXPECT_TRUE(carries_traffic(a, b));
  EXPECT_TRUE(carries_traffic(b, a));
}

TEST_F(Posting, V10_AnOpcodeThatIsNotOfferedIsEinval) {
  ASSERT_EQ(device.attributes().atomic_cap, IBV_ATOMIC_NONE);
  for (const int opcode : {int{IBV_WR_ATOMIC_CMP_AND_SWP}, int{IBV_WR_ATOMIC_FETCH_AND_ADD},
                           int{IBV_WR_TSO}, 12, 15, 32, 66, 258, -1}) {
    ibv_send_wr wr{};
    std::memcpy(&wr.opcode, &opcode, sizeof opcode);  // some are outside the enumeration's range
    ibv_send_wr* bad = nullptr;
    EXPECT_EQ(ibv_post_send(a.qp, &wr, &bad), EINVAL) << "opcode " << opcode;
  }
  EXPECT_TRUE(carries_traffic(a, b));
}

}  // namespace
}  // namespace mana::test

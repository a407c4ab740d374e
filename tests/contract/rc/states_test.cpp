// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <array>
#include <cstdlib>
#include <string_view>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

constexpr std::array kStates{IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_ERR};

class States : public Pair {
 protected:
  // With all the attributes that the move needs, were it legal.
  Transition transition(ibv_qp_state from, ibv_qp_state to) const {
    if (to == IBV_QPS_INIT) return to_init({});
    if (to == IBV_QPS_RTR) return to_rtr(b.qp.address(), {});
    if (to == IBV_QPS_RTS && from != IBV_QPS_RTS) return to_rts({});
    return to_state(to);
  }

  void bring_to(ibv_qp_state target) const {
    a.qp.move_to(IBV_QPS_RESET);
    for (size_t i = 1; kStates[i - 1] != target; ++i)
      a.qp.modify(transition(kStates[i - 1], kStates[i]));
  }
};

bool is_legal(ibv_qp_state from, ibv_qp_state to) {
  switch (to) {
    case IBV_QPS_INIT:
      return from == IBV_QPS_RESET || from == IBV_QPS_INIT;
    case IBV_QPS_RTR:
      return from == IBV_QPS_INIT;
    case IBV_QPS_RTS:
      return from == IBV_QPS_RTR || from == IBV_QPS_RTS;
    case IBV_QPS_ERR:
      return from != IBV_QPS_RESET;
    default:
      return true;
  }
}

TEST_F(States, V19_OnlyTheStandardMovesAreAccepted) {
  renew();
  EXPECT_EQ(a.qp.state(), IBV_QPS_RESET);
  for (const ibv_qp_state from : kStates) {
    for (const ibv_qp_state to : kStates) {
      bring_to(from);
      const bool legal = is_legal(from, to);
      EXPECT_EQ(a.qp.try_modify(transition(from, to)), legal ? 0 : EINVAL) << from << " to " << to;
      EXPECT_EQ(a.qp.state(), legal ? to : from) << from << " to " << to;
    }
  }
}

TEST_F(States, V19_EachMissingAttributeIsEinval) {
  renew();
  for (size_t i = 1; kStates[i] != IBV_QPS_ERR; ++i) {
    const Transition whole = transition(kStates[i - 1], kStates[i]);
    for (int bit = IBV_QP_STATE << 1; bit <= whole.mask; bit <<= 1) {
      if (!(whole.mask & bit)) continue;
      EXPECT_EQ(a.qp.try_modify({whole.attr, whole.mask & ~bit}), EINVAL)
          << kStates[i] << " without " << bit;
    }
    a.qp.modify(whole);
  }
}

// Software counts packets and PSNs, so a change under its feet would lose completions.
TEST_F(States, V19_AnAttributeThatTheMoveDoesNotTakeIsEinval) {
  for (const int bit : {IBV_QP_SQ_PSN, IBV_QP_RQ_PSN, IBV_QP_PATH_MTU, IBV_QP_DEST_QPN}) {
    const ibv_qp_attr attr{.qp_state = IBV_QPS_RTS, .path_mtu = IBV_MTU_256, .sq_psn = 99};
    EXPECT_EQ(a.qp.try_modify({attr, IBV_QP_STATE | bit}), EINVAL) << bit;
    EXPECT_EQ(a.qp.try_modify({attr, bit}), EINVAL) << bit;
  }
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(States, V19_AnMtuThatDoesNotExistIsEinval) {
  bring_to(IBV_QPS_INIT);
  for (const int mtu : {0, 6, 7})
    EXPECT_EQ(a.qp.try_modify(to_rtr(b.qp.address(), {.mtu = ibv_mtu(mtu)})), EINVAL) << mtu;
}

TEST_F(States, V20_SendsNeedRtsAndReceivesNeedInit) {
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR}) {
    bring_to(state);
    for (const ibv_wr_opcode opcode : kDataOpcodes)
      EXPECT_EQ(a.qp.try_post(wr::any(opcode, 1)), EINVAL) << to_string(opcode) << " in " << state;
    EXPECT_EQ(a.qp.try_post(wr::recv(1)), state == IBV_QPS_RESET ? EINVAL : 0) << state;
  }
}

TEST_F(States, V21_ReceivesPostedInInitAreConsumedFromRtr) {
  renew();
  b.qp.modify(to_init({}));
  b.qp.post(repeat(wr::recv(0), 2));
  b.qp.modify(to_init({}));  // as librdmacm does
  b.qp.post(wr::recv(2));
  b.qp.modify(to_rtr(a.qp.address(), {}));
  a.qp.connect_to(b.qp.address());
  a.qp.post(repeat(wr::send(0), 3));
  EXPECT_TRUE(yields(b.recv_cq, succeeded(0, 3)));
}

TEST_F(States, V22_PostsInErrAreAcceptedUpToTheDepthAndFlushed) {
  a.qp.move_to(IBV_QPS_ERR);
  const uint32_t sends = a.qp.granted().max_send_wr;
  const uint32_t receives = a.qp.granted().max_recv_wr;
  for (int lap = 0; lap < 20; ++lap) {
    const Send request = wr::any(kDataOpcodes[lap % kDataOpcodes.size()], 0).signaled(lap % 2);
    ASSERT_EQ(a.qp.try_post(repeat(request, sends)).error, 0);
    ASSERT_EQ(a.qp.try_post(request), ENOMEM);
    ASSERT_EQ(a.qp.try_post(repeat(wr::recv(0), receives)).error, 0);
    ASSERT_EQ(a.qp.try_post(wr::recv(0)), ENOMEM);
    ASSERT_TRUE(yields(a.send_cq, flushed(0, sends)));
    ASSERT_TRUE(yields(a.recv_cq, flushed(0, receives)));
  }
}

// Such a QP has neither an MTU nor a PSN to count a request's packets with.
TEST_F(States, V22_AQpThatWasNeverConnectedFlushesToo) {
  renew();
  a.qp.modify(to_init({}));
  a.qp.post(wr::recv(1));
  a.qp.move_to(IBV_QPS_ERR);
  a.qp.post(wr::send(2, {a.buffer.sge()}));
  EXPECT_TRUE(yields(a.recv_cq, flushed(1)));
  EXPECT_TRUE(yields(a.send_cq, flushed(2)));
}

TEST_F(States, V23_SqdIsRefused) {
  EXPECT_GT(a.qp.try_modify(to_state(IBV_QPS_SQD)), 0);
  EXPECT_EQ(a.qp.state(), IBV_QPS_RTS);
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(States, V24_AnyStartPsnWorksAndOnly24BitsCount) {
  for (const uint32_t psn : {0U, 0x7f'fffeU, 0x80'0000U, 0xff'fff9U, 0xff'fffeU, 0xff'ffffU}) {
    renew();
    a.qp.connect_to(b.qp.address(), {.psn = psn | 0xab00'0000});
    b.qp.connect_to(a.qp.address(), {.psn = psn});
    a.qp.post(prepare(IBV_WR_RDMA_WRITE, 0, 1));
    ASSERT_TRUE(yields(a.send_cq, succeeded(0))) << psn;
    a.qp.post({prepare(IBV_WR_RDMA_WRITE, 1, 3000), prepare(IBV_WR_RDMA_READ, 2, 5000)});
    ASSERT_TRUE(yields(a.send_cq, succeeded(1, 2))) << psn;
    ASSERT_TRUE(carries_traffic(b, a)) << psn;
  }
}

TEST_F(States, V24_RtsToRtsDisturbsNoWorkInFlight) {
  a.qp.post(wr::write(0));
  stall(1);
  a.qp.post(prepare(IBV_WR_RDMA_READ, 2, 5000));
  a.qp.move_to(IBV_QPS_RTS);
  a.qp.modify({{.min_rnr_timer = 5}, IBV_QP_MIN_RNR_TIMER});
  release();
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 3)));
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(States, AFormatThatDoesNotExistIsEinval) {
  const ScopedVariable format("MANA_WQE_FORMAT", "Extended");
  EXPECT_EQ(qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, {})), EINVAL);
}

// Only the extended format has a queue for LOCAL_INV. Without this test, a run that was meant for
// that format could pass on the other. A device that advertises the request takes it in both.
TEST_F(States, EachQpHasTheFormatThatWasAskedFor) {
  const bool advertised = device.attributes().device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS;
  const auto expected = [&](const char* format) {
    const bool asked = format && std::string_view(format) == "extended";
    return (asked && profile() >= Profile::kExtended) || advertised ? 0 : EINVAL;
  };
  const char* format = std::getenv("MANA_WQE_FORMAT");
  const char* responder_format = std::getenv("MANA_TEST_RESPONDER_FORMAT");
  a.qp.move_to(IBV_QPS_ERR);
  b.qp.move_to(IBV_QPS_ERR);
  EXPECT_EQ(a.qp.try_post(wr::local_inv(1, 0)), expected(format));
  EXPECT_EQ(b.qp.try_post(wr::local_inv(1, 0)),
            expected(responder_format ? responder_format : format));
}

}  // namespace
}  // namespace mana::test

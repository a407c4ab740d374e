// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <cstring>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Capacity : public Pair {
 protected:
  int refusal_of(const QpOptions& options) const {
    const Cq cq(device, 2 * device.attributes().max_qp_wr);
    return qp_refusal(init_attributes(a.pd.get(), cq, cq, options));
  }

  int cq_refusal(int depth, int vector = 0) const {
    return refusal<ibv_destroy_cq>(
        ibv_create_cq(device.context(), depth, nullptr, nullptr, vector));
  }

  // Offers one request more than the send queue holds, and runs the others.
  void expect_exact_fit(const std::function<Send(uint64_t)>& request_with_id) const {
    const uint32_t depth = a.qp.granted().max_send_wr;
    std::vector<Send> chain;
    size_t receives = 0;
    for (uint64_t id = 0; id <= depth; ++id) {
      chain.push_back(request_with_id(id));
      receives += id < depth && consumes_receive(chain.back().wr.opcode);
    }
    if (receives) b.qp.post(repeat(wr::recv(0, {b.buffer.sge()}), receives));
    const Posted posted = a.qp.try_post(chain);
    ASSERT_EQ(posted.error, ENOMEM);
    ASSERT_EQ(posted.accepted, depth);
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, depth)));
    ASSERT_TRUE(yields(b.recv_cq, succeeded(0, receives)));
  }
};

TEST_F(Capacity, V12_ExactlyTheGrantedDepthFits) {
  for (const uint32_t depth : {1, 2, 3, 63, 64, 65, 128, 300}) {
    SCOPED_TRACE(depth);
    reconnect({.send_depth = depth, .recv_depth = depth, .send_sges = 1, .recv_sges = 2});
    const ibv_qp_cap& cap = a.qp.granted();
    EXPECT_TRUE(cap.max_send_wr >= depth && cap.max_recv_wr >= depth);
    EXPECT_TRUE(cap.max_send_sge >= 1 && cap.max_recv_sge >= 2);

    expect_exact_fit([](uint64_t id) { return wr::send(id); });
    const Posted posted = a.qp.try_post(repeat(wr::recv(0), cap.max_recv_wr + 1));
    EXPECT_EQ(posted.error, ENOMEM);
    EXPECT_EQ(posted.accepted, cap.max_recv_wr);
  }
}

TEST_F(Capacity, V13_TheDepthHoldsForTheLargestRequestOfEachOpcode) {
  for (const uint32_t sges : {1, 2, 5, 6, 14, device.attributes().max_sge}) {
    reconnect({.send_depth = 128, .recv_depth = 128, .send_sges = sges});
    const Sges list(sges, a.buffer.sge(0, 3));
    for (const ibv_wr_opcode opcode : kDataOpcodes) {
      SCOPED_TRACE(to_string(opcode) + " with SGEs: " + std::to_string(sges));
      expect_exact_fit([&](uint64_t id) { return wr::any(opcode, id, list, b.buffer.remote()); });
    }
  }
}

TEST_F(Capacity, V13_TheDepthHoldsForAnyMixOfRequests) {
  Random random;
  reconnect({.send_depth = 100, .recv_depth = 100, .send_sges = 7});
  for (int lap = 0; lap < 10 && !HasFailure(); ++lap) {
    expect_exact_fit([&](uint64_t id) {
      const Sges list(random.between(0, 7), a.buffer.sge(0, random.below(400)));
      return wr::any(kDataOpcodes[random.below(kDataOpcodes.size())], id, list, b.buffer.remote());
    });
  }
}

TEST_F(Capacity, V13_ReadsBeyondTheResponderLimitWaitTheirTurn) {
  reconnect({.send_depth = 512}, {.max_reads = 1});
  b.buffer.fill(1);
  expect_exact_fit([&](uint64_t id) {
    return wr::read(id, {a.buffer.sge(id * 128, 128)}, b.buffer.remote(id * 128));
  });
  EXPECT_TRUE(a.buffer.holds(1));
}

TEST_F(Capacity, V14_TheLargestQpWorks) {
  const ibv_device_attr limits = device.attributes();
  const uint32_t depth = limits.max_qp_wr;
  const uint32_t sges = limits.max_sge;
  reconnect({depth, depth, sges, sges});
  b.qp.post(repeat(wr::recv(0, Sges(sges, b.buffer.sge(0, 1))), depth));
  a.qp.post(repeat(wr::send(0, Sges(sges, a.buffer.sge(0, 1))), depth));
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, depth)));
  EXPECT_TRUE(yields(b.recv_cq, succeeded(0, depth)));
}

TEST_F(Capacity, V14_AQpPastTheLimitsIsEinval) {
  const ibv_device_attr limits = device.attributes();
  for (const uint32_t depth : {limits.max_qp_wr + 1U, 1U << 27, 1U << 31, UINT32_MAX}) {
    EXPECT_EQ(refusal_of({.send_depth = depth}), EINVAL) << depth;
    EXPECT_EQ(refusal_of({.recv_depth = depth}), EINVAL) << depth;
  }
  for (const uint32_t sges : {limits.max_sge + 1U, 1U << 28, UINT32_MAX}) {
    EXPECT_EQ(refusal_of({.send_sges = sges}), EINVAL) << sges;
    EXPECT_EQ(refusal_of({.recv_sges = sges}), EINVAL) << sges;
  }
}

TEST_F(Capacity, V14_TheLargestCqCanBeMadeAndNoLarger) {
  const int most = device.attributes().max_cqe;
  EXPECT_EQ(cq_refusal(most), 0);
  for (const int depth : {most + 1, (1 << 26) + 1, INT32_MAX})
    EXPECT_EQ(cq_refusal(depth), EINVAL) << depth;
}

TEST_F(Capacity, V15_AQueueMayHaveNoDepthOrNoSges) {
  a.renew({.send_depth = 1, .recv_depth = 0, .send_sges = 0, .recv_sges = 0});
  b.renew({.send_depth = 0, .recv_depth = 1, .send_sges = 0, .recv_sges = 0});
  connect(a.qp, b.qp);
  b.qp.post(wr::recv(1));
  a.qp.post(wr::send(2));
  EXPECT_TRUE(yields(b.recv_cq, succeeded(1)));
  EXPECT_TRUE(yields(a.send_cq, succeeded(2)));
}

TEST_F(Capacity, V16_ACqIsAtLeastAsDeepAsAsked) {
  for (const int depth : {1, 63, 64, 65, 4096, 5000})
    EXPECT_GE(Cq(device, depth).get()->cqe, depth);
}

TEST_F(Capacity, V16_ABadCqDepthOrVectorIsEinval) {
  for (const int depth : {0, -1, INT32_MIN}) EXPECT_EQ(cq_refusal(depth), EINVAL) << depth;
  const int vectors = device.context()->num_comp_vectors;
  EXPECT_EQ(cq_refusal(1, vectors - 1), 0);
  EXPECT_EQ(cq_refusal(1, vectors), EINVAL);
  EXPECT_EQ(cq_refusal(1, -1), EINVAL);
}

// Every queue is full, and the progress reports and error CQEs come on top.
TEST_F(Capacity, V17_ACqAsDeepAsItsQueuesNeverOverruns) {
  constexpr uint32_t kQps = 64;
  const Cq cq(device, 2 * kQps);
  std::vector<Qp> qps;
  for (uint32_t i = 0; i < kQps; ++i) {
    const Qp& qp = qps.emplace_back(a.make_qp(cq, cq, {.send_depth = 1, .recv_depth = 1}));
    qp.connect_to(qp.address());
    qp.post(wr::recv(0));
    qp.post(wr::send(1));
  }
  settle();
  for (const Qp& qp : qps) qp.move_to(IBV_QPS_ERR);
  const std::vector<ibv_wc> completions = cq.wait(2 * kQps);
  for (const Qp& qp : qps) EXPECT_EQ(of_qp(completions, qp.number()).size(), 2U);
  EXPECT_TRUE(is_empty(cq));
}

// The application never has more outstanding than the CQ holds, yet it polls none of it.
TEST_F(Capacity, V17_CqesThatResetsLeaveBehindTakeNoRoom) {
  constexpr uint32_t kDepth = 64;
  reconnect({.send_depth = kDepth, .recv_depth = kDepth});
  for (int round = 0; round < 20; ++round) {
    b.qp.post(repeat(wr::recv(0), kDepth));
    a.qp.post(repeat(wr::send(0), kDepth));
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, kDepth)));
    a.qp.move_to(IBV_QPS_RESET);
    b.qp.move_to(IBV_QPS_RESET);
    connect(a.qp, b.qp);
  }
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Capacity, V18_QueryReturnsWhatCreateWasGiven) {
  renew({.send_depth = 5, .recv_depth = 7, .send_sges = 2, .recv_sges = 3, .signal_all = true});
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  ASSERT_EQ(ibv_query_qp(a.qp, &attr, IBV_QP_CAP, &init), 0);
  EXPECT_EQ(std::memcmp(&attr.cap, &a.qp.granted(), sizeof attr.cap), 0);
  EXPECT_EQ(std::memcmp(&init.cap, &a.qp.granted(), sizeof init.cap), 0);
  EXPECT_TRUE(init.send_cq == a.send_cq.get() && init.recv_cq == a.recv_cq.get());
  EXPECT_EQ(init.qp_type, IBV_QPT_RC);
  EXPECT_TRUE(init.sq_sig_all);
}

TEST_F(Capacity, V18_QueryReturnsWhatModifyWasGiven) {
  reconnect({}, {IBV_MTU_512, 0x123456, 17, 5, 4, 9, 3, IBV_ACCESS_REMOTE_READ});
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  const int everything = to_init({}).mask | to_rtr({}, {}).mask | to_rts({}).mask;
  ASSERT_EQ(ibv_query_qp(a.qp, &attr, everything, &init), 0);
  EXPECT_TRUE(attr.qp_state == IBV_QPS_RTS && attr.cur_qp_state == IBV_QPS_RTS);
  EXPECT_EQ(attr.path_mtu, IBV_MTU_512);
  EXPECT_TRUE(attr.sq_psn == 0x123456 && attr.rq_psn == 0x123456);
  EXPECT_TRUE(attr.timeout == 17 && attr.retry_cnt == 5);
  EXPECT_TRUE(attr.rnr_retry == 4 && attr.min_rnr_timer == 9);
  EXPECT_TRUE(attr.max_rd_atomic == 3 && attr.max_dest_rd_atomic == 3);
  EXPECT_EQ(attr.qp_access_flags, unsigned{IBV_ACCESS_REMOTE_READ});
  EXPECT_TRUE(attr.port_num == 1 && attr.dest_qp_num == b.qp.number());
  EXPECT_EQ(std::memcmp(attr.ah_attr.grh.dgid.raw, b.qp.address().gid.raw, sizeof(ibv_gid)), 0);
}

TEST_F(Capacity, V18_QueryKnowsOfAnErrorThatTheAdapterFound) {
  a.buffer.deregister();
  a.qp.post(wr::write(1, {a.buffer.sge(0, 8)}, b.buffer.remote()));
  ASSERT_TRUE(yields(a.send_cq, failed(1, IBV_WC_LOC_PROT_ERR)));
  EXPECT_EQ(a.qp.state(), IBV_QPS_ERR);
}

}  // namespace
}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <endian.h>

#include <barrier>
#include <future>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class PollBatch : public Pair {
 protected:
  PollBatch() : Pair({.qp = {.send_ops = kRcSendOps}, .notified = true, .extended_cqs = true}) {}

  std::vector<ibv_wc> wait_in_batches(const Cq& cq, size_t count, size_t batch) const {
    std::vector<ibv_wc> all;
    device.wait_until(
        [&] {
          for (const ibv_wc& wc : poll_batch(cq, std::min(batch, count - all.size())))
            all.push_back(wc);
          return all.size() == count;
        },
        "completions");
    return all;
  }

  void start_poll(const Cq& cq) const {
    ibv_poll_cq_attr attr{};
    device.wait_until([&] { return ibv_start_poll(as_extended(cq), &attr) == 0; }, "a completion");
  }

  int refusal_of(ibv_cq_init_attr_ex attr) const {
    return refusal<ibv_destroy_cq>(ibv_cq_ex_to_cq(ibv_create_cq_ex(device.context(), &attr)));
  }
};

TEST_F(PollBatch, V85_AnEmptyCqIsEnoentAndNeedsNoEnd) {
  ibv_poll_cq_attr attr{};
  EXPECT_EQ(ibv_start_poll(as_extended(a.send_cq), &attr), ENOENT);
  EXPECT_EQ(ibv_start_poll(as_extended(a.send_cq), &attr), ENOENT);
  attr.comp_mask = 1;
  EXPECT_EQ(ibv_start_poll(as_extended(a.send_cq), &attr), EINVAL);
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(PollBatch, V85_TheEndOfTheCompletionsIsEnoent) {
  a.qp.post(wr::write(1));
  start_poll(a.send_cq);
  EXPECT_EQ(as_extended(a.send_cq)->wr_id, 1U);
  EXPECT_EQ(ibv_next_poll(as_extended(a.send_cq)), ENOENT);
  ibv_end_poll(as_extended(a.send_cq));
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(PollBatch, V85_EndingEarlyLosesNothingToEitherInterface) {
  for (const size_t batch : {1, 2, 5}) {
    b.qp.post(repeat(wr::recv(0), 16));
    a.qp.post(repeat(wr::send(0), 16));
    settle();
    for (const Cq* cq : {&a.send_cq, &b.recv_cq}) {
      ASSERT_TRUE(match(wait_in_batches(*cq, 7, batch), succeeded(0, 7)));
      ASSERT_TRUE(match(cq->wait(3), succeeded(7, 3)));
      ASSERT_TRUE(match(wait_in_batches(*cq, 6, batch), succeeded(10, 6)));
      ASSERT_TRUE(poll_batch(*cq).empty());
    }
  }
}

TEST_F(PollBatch, V85_AResetDropsWhatABatchHadNotReached) {
  a.qp.post(repeat(wr::write(0), 8));
  settle();
  ASSERT_TRUE(match(wait_in_batches(a.send_cq, 2, 2), succeeded(0, 2)));
  a.qp.move_to(IBV_QPS_RESET);
  EXPECT_TRUE(poll_batch(a.send_cq).empty());
}

TEST_F(PollBatch, V85_ASleeperThatPollsInBatchesIsWoken) {
  for (uint64_t id = 0; id < 20; ++id) {
    a.send_cq.arm();
    a.qp.post(wr::write(id));
    ASSERT_EQ(wait_cq_event(device, a.channel.get()), a.send_cq.get());
    ASSERT_TRUE(match(poll_batch(a.send_cq, 1), succeeded(id)));
  }
}

TEST_F(PollBatch, V86_ReadersAgreeWithPollCq) {
  const auto expect_twins = [&](const Cq& cq) {
    const ibv_wc plain = cq.wait();
    const ibv_wc read = wait_in_batches(cq, 1, 1).front();
    EXPECT_EQ(to_string(read), to_string(plain));
    EXPECT_TRUE(read.status || (read.src_qp | read.slid | read.sl | read.dlid_path_bits) == 0);
  };
  for (const ibv_wr_opcode opcode : kDataOpcodes) {
    for (int twin = 0; twin < 2; ++twin) {
      Send request = prepare(opcode, UINT64_MAX - opcode, 1234);
      request.wr.imm_data = htobe32(0x01020304);
      a.qp.post(request);
    }
    expect_twins(a.send_cq);
    if (consumes_receive(opcode)) expect_twins(b.recv_cq);
  }
  a.qp.move_to(IBV_QPS_ERR);
  a.qp.post({wr::recv(5), wr::recv(5)});
  expect_twins(a.recv_cq);
}

TEST_F(PollBatch, V86_AnUnsupportedFieldOrFlagIsEopnotsupp) {
  for (const uint64_t field :
       {uint64_t{IBV_WC_EX_WITH_COMPLETION_TIMESTAMP}, uint64_t{IBV_WC_EX_WITH_CVLAN},
        uint64_t{IBV_WC_EX_WITH_FLOW_TAG}, uint64_t{IBV_WC_EX_WITH_TM_INFO}, uint64_t{1} << 63})
    EXPECT_EQ(refusal_of({.cqe = 1, .wc_flags = field}), EOPNOTSUPP) << field;
  EXPECT_EQ(refusal_of({.cqe = 1, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = 1U << 30}),
            EOPNOTSUPP);
  EXPECT_EQ(refusal_of({.cqe = 0}), EINVAL);
  EXPECT_EQ(refusal_of({.cqe = UINT32_MAX}), EINVAL);
}

// The queues are full, so each post also needs the slot of the completion in hand.
TEST_F(PollBatch, V86_PostingInsideABatchIsAllowed) {
  b.qp.post(repeat(wr::recv(0), 16));
  a.qp.post(repeat(wr::send(0), 16));
  for (uint64_t id = 0; id < 40; ++id) {
    start_poll(b.recv_cq);
    EXPECT_EQ(as_extended(b.recv_cq)->wr_id, id);
    EXPECT_EQ(b.qp.try_post(wr::recv(id + 16)), 0);
    ibv_end_poll(as_extended(b.recv_cq));

    start_poll(a.send_cq);
    EXPECT_EQ(as_extended(a.send_cq)->wr_id, id);
    EXPECT_EQ(id % 2 ? a.qp.try_post(wr::send(id + 16)) : try_post_batch(a.qp, {wr::send(id + 16)}),
              0);
    ibv_end_poll(as_extended(a.send_cq));
  }
}

// Such a post must tell the CQ, whose lock this thread then holds.
TEST_F(PollBatch, V86_PostingInErrInsideABatchIsAllowed) {
  a.qp.move_to(IBV_QPS_ERR);
  a.qp.post(wr::recv(0));
  a.qp.post(wr::send(0));
  a.send_cq.arm();
  start_poll(a.recv_cq);
  EXPECT_EQ(a.qp.try_post(wr::recv(1)), 0);
  ibv_end_poll(as_extended(a.recv_cq));
  start_poll(a.send_cq);
  EXPECT_EQ(a.qp.try_post(wr::send(1)), 0);
  EXPECT_EQ(try_post_batch(a.qp, {wr::send(2)}), 0);
  ibv_end_poll(as_extended(a.send_cq));
  EXPECT_TRUE(yields(a.recv_cq, flushed(1)));
  EXPECT_TRUE(yields(a.send_cq, flushed(1, 2)));
}

// Every QP uses both CQs, so each verb concerns a CQ on which the other thread has a batch open.
TEST_F(PollBatch, V86_TwoThreadsDestroyCreateAndResetQpsInsideBatchesOnEachOthersCqs) {
  const std::array cqs{make_extended_cq(device, 64), make_extended_cq(device, 64)};
  std::barrier both_are_inside(2);
  const auto serve = [&](size_t own) {
    const auto make_qp = [&] { return Qp(device, a.pd.get(), cqs[own], cqs[1 - own]); };
    Qp qp = make_qp();
    for (uint64_t id = 0; id < 20; ++id) {
      qp.connect_to(qp.address());
      qp.move_to(IBV_QPS_ERR);
      qp.post(repeat(wr::send(id), 2));
      const OpenBatch batch = start_batch(device, cqs[own]);
      both_are_inside.arrive_and_wait();
      if (id % 2) {
        qp.move_to(IBV_QPS_RESET);
      } else {
        qp.destroy();
        qp = make_qp();
      }
      EXPECT_TRUE(match({read_completion(batch.get())}, flushed(id)));
      EXPECT_FALSE(advance(batch));
    }
  };
  std::future other = std::async(std::launch::async, serve, 1);
  serve(0);
  other.get();
}

}  // namespace
}  // namespace mana::test

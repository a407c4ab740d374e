// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <endian.h>

#include <array>
#include <cstring>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Completions : public Pair {
 protected:
  // Into memory that is not zero, so that a field which the provider leaves alone shows.
  ibv_wc wait_over_garbage(const Cq& cq) const {
    ibv_wc wc;
    std::memset(&wc, 0x7e, sizeof wc);
    device.wait_until([&] { return ibv_poll_cq(cq, 1, &wc) == 1; }, "a completion");
    return wc;
  }
};

TEST_F(Completions, V25_OnlySignaledRequestsCompleteAndEveryReceiveDoes) {
  b.qp.post(repeat(wr::recv(0), 4));
  a.qp.post({wr::send(0).unsignaled(), wr::send(1), wr::send(2).unsignaled(),
             wr::read(3).unsignaled(), wr::write(4), wr::send(5).unsignaled()});
  EXPECT_TRUE(yields(b.recv_cq, succeeded(0, 4)));
  EXPECT_TRUE(yields(a.send_cq, succeeded(1) + succeeded(4)));
  settle();
  EXPECT_TRUE(is_empty(a.send_cq));
  EXPECT_TRUE(is_empty(b.recv_cq));
}

TEST_F(Completions, V25_SigAllSignalsEveryRequest) {
  reconnect({.signal_all = true});
  a.qp.post(repeat(wr::write(0).unsignaled(), 5));
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 5)));
}

TEST_F(Completions, V26_LongAndShortRequestsCompleteInPostingOrder) {
  uint64_t id = 0;
  for (const size_t length : {a.buffer.size(), size_t{1}, size_t{5000}}) {
    for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, IBV_WR_SEND})
      a.qp.post(prepare(opcode, id++, length));
  }
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, id)));
  EXPECT_TRUE(yields(b.recv_cq, succeeded(2) + succeeded(5) + succeeded(8)));
}

TEST_F(Completions, V27_PollingACompletionFreesItsSlotAndAllBefore) {
  reconnect({.send_depth = 4, .recv_depth = 1});
  const uint32_t depth = a.qp.granted().max_send_wr;
  for (uint64_t lap = 0; lap < 200; ++lap) {
    std::vector<Send> chain = repeat(prepare(IBV_WR_RDMA_READ, 0, 8).unsignaled(), depth - 1);
    chain.push_back(prepare(IBV_WR_SEND, lap, 8));
    ASSERT_EQ(a.qp.try_post(chain).error, 0) << "lap " << lap;
    ASSERT_TRUE(match(a.send_cq.wait(1), succeeded(lap)));
    ASSERT_TRUE(match(b.recv_cq.wait(1), succeeded(lap)));
  }
}

TEST_F(Completions, V27_EachPolledCompletionMakesRoomForOneMore) {
  const uint32_t depth = a.qp.granted().max_send_wr;
  a.qp.post(repeat(wr::write(0), depth));
  for (uint64_t id = 0; id < 10 * depth; ++id) {
    ASSERT_TRUE(match(a.send_cq.wait(1), succeeded(id)));
    ASSERT_EQ(a.qp.try_post(wr::write(id + depth)), 0);
  }
}

TEST_F(Completions, V28_AFinishedRequestDoesNotWaitForLaterOnes) {
  for (uint64_t finished = 1; finished < 6; ++finished) {
    std::vector<Send> chain = repeat(wr::write(0), finished);
    chain.push_back(wr::send(finished));  // for which there is no receive yet
    chain.push_back(wr::write(finished + 1));
    a.qp.post(chain);
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, finished)));
    release();
    ASSERT_TRUE(yields(a.send_cq, succeeded(finished, 2)));
  }
}

TEST_F(Completions, V28_ProgressOfUnsignaledRequestsHidesNoLaterCompletion) {
  for (uint64_t id = 0; id < 5; ++id) {
    a.qp.post(wr::write(0).unsignaled());
    settle();
    ASSERT_TRUE(is_empty(a.send_cq));
    a.qp.post({wr::write(id), wr::send(0).unsignaled()});
    ASSERT_TRUE(yields(a.send_cq, succeeded(id)));
    release();
  }
}

TEST_F(Completions, V29_PollFillsItsArrayIfItCanAndWritesNoFurther) {
  constexpr uint64_t kUntouched = 0x7e7e'7e7e;
  b.qp.post(repeat(wr::recv(0), 10));
  a.qp.post(repeat(wr::send(0), 10));
  ASSERT_TRUE(yields(a.send_cq, succeeded(0, 10)));
  settle();

  uint64_t next = 0;
  for (const auto& [asked, ready] : {std::pair{0, 0}, {1, 1}, {2, 2}, {4, 4}, {7, 3}, {7, 0}}) {
    std::array<ibv_wc, 8> entries;
    entries.fill({.wr_id = kUntouched});
    ASSERT_EQ(ibv_poll_cq(b.recv_cq, asked, entries.data()), ready);
    for (int i = 0; i < std::ssize(entries); ++i)
      EXPECT_EQ(entries[i].wr_id, i < ready ? next++ : kUntouched);
  }
}

TEST_F(Completions, V29_OneAcknowledgementIsHandedOutInBatchesOfAnySize) {
  constexpr size_t kCount = 1000;
  reconnect({.send_depth = kCount + 1});
  for (const size_t batch : {1, 2, 7}) {
    a.qp.post(repeat(wr::write(0), kCount));
    stall(kCount);
    settle();
    for (size_t seen = 0; seen < kCount; seen += batch) {
      const size_t count = std::min(batch, kCount - seen);
      ASSERT_TRUE(match(a.send_cq.wait(count), succeeded(seen, count)));
    }
    release();
    ASSERT_TRUE(yields(a.send_cq, succeeded(kCount)));
  }
}

// The adapter reports once for each poll that read a report, so it may take more than one.
TEST_F(Completions, V29_SendsThatFinishedOneByOneComeInAtMostTwoPolls) {
  for (uint64_t id = 0; id < 10; ++id) {
    a.qp.post(wr::write(id));
    settle();
  }
  std::vector<ibv_wc> completions = a.send_cq.poll(16);
  settle();
  for (const ibv_wc& wc : a.send_cq.poll(16)) completions.push_back(wc);
  EXPECT_TRUE(match(completions, succeeded(0, 10)));
}

TEST_F(Completions, V31_IdStatusQpAndVendorErrorAreAlwaysValid) {
  constexpr uint64_t kId = 0xfedc'ba98'7654'3210;
  a.qp.post(prepare(IBV_WR_SEND, kId, 8));
  for (const auto& [cq, qp] : {std::pair{&a.send_cq, &a.qp}, {&b.recv_cq, &b.qp}}) {
    const ibv_wc wc = wait_over_garbage(*cq);
    EXPECT_TRUE(match({wc}, succeeded(kId)));
    EXPECT_TRUE(wc.qp_num == qp->number() && wc.vendor_err == 0) << wc;
  }

  a.qp.post(wr::recv(~kId));
  b.buffer.deregister();
  a.qp.post(prepare(IBV_WR_RDMA_WRITE, kId, 8));
  const std::vector errors{wait_over_garbage(a.send_cq), wait_over_garbage(a.recv_cq)};
  EXPECT_TRUE(match(errors, failed(kId, IBV_WC_REM_ACCESS_ERR) + flushed(~kId)));
  for (const ibv_wc& wc : errors)
    EXPECT_TRUE(wc.qp_num == a.qp.number() && wc.vendor_err > 0 && wc.vendor_err <= 0xfff) << wc;
}

TEST_F(Completions, V32_TheOpcodeNamesTheKindOfRequest) {
  for (const ibv_wr_opcode opcode : kDataOpcodes) {
    a.qp.post(prepare(opcode, 1, 8));
    const ibv_wc wc = wait_over_garbage(a.send_cq);
    EXPECT_EQ(wc.opcode, completion_opcode(opcode)) << to_string(opcode);
  }
}

TEST_F(Completions, V33_ByteLenIsTheLengthOfAReceiveOrRead) {
  for (const uint32_t length : {0, 1, 1023, 1024, 1025, 65536}) {
    a.qp.post({prepare(IBV_WR_RDMA_READ, 1, length), prepare(IBV_WR_SEND, 2, length).unsignaled()});
    EXPECT_EQ(wait_over_garbage(a.send_cq).byte_len, length);
    EXPECT_EQ(wait_over_garbage(b.recv_cq).byte_len, length);
  }
}

TEST_F(Completions, V34_AnImmediateArrivesBitForBit) {
  for (const uint32_t value : {0U, 0xa1b2'c3d4U, 0xffff'ffffU}) {
    b.qp.post(repeat(wr::recv(0, {b.buffer.sge()}), 2));
    a.qp.post({wr::send_with_imm(0, {a.buffer.sge(0, 2000)}, htobe32(value)), wr::send(1)});
    const ibv_wc with = wait_over_garbage(b.recv_cq);
    EXPECT_TRUE(with.opcode == IBV_WC_RECV && with.wc_flags == IBV_WC_WITH_IMM) << with;
    EXPECT_EQ(be32toh(with.imm_data), value);
    EXPECT_EQ(wait_over_garbage(b.recv_cq).wc_flags, 0U);
  }
}

TEST_F(Completions, V34_AWriteWithImmediateLeavesTheReceiveBufferAlone) {
  a.buffer.fill(1);
  b.qp.post(wr::recv(1, {b.buffer.sge(0, 16)}));
  a.qp.post(
      wr::write_with_imm(2, {a.buffer.sge(0, 3000)}, b.buffer.remote(16), htobe32(0x01020304)));
  const ibv_wc wc = wait_over_garbage(b.recv_cq);
  EXPECT_TRUE(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.wc_flags == IBV_WC_WITH_IMM) << wc;
  EXPECT_TRUE(wc.byte_len == 3000 && be32toh(wc.imm_data) == 0x01020304) << wc;
  EXPECT_TRUE(is_blank(b.buffer.bytes(0, 16)));
  EXPECT_TRUE(holds(b.buffer.bytes(16, 3000), 1));
}

TEST_F(Completions, V35_FieldsWithoutMeaningReadZero) {
  a.qp.post(prepare(IBV_WR_SEND, 1, 8));
  for (const Cq* cq : {&a.send_cq, &b.recv_cq}) {
    const ibv_wc wc = wait_over_garbage(*cq);
    EXPECT_EQ(wc.src_qp | wc.slid | wc.sl | wc.dlid_path_bits | wc.pkey_index | wc.wc_flags, 0U);
  }
}

}  // namespace
}  // namespace mana::test

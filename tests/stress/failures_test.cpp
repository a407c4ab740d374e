// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <unistd.h>

#include <algorithm>

#include "tests/support/fixture/child.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

size_t count_successes(const std::vector<ibv_wc>& completions) {
  return std::ranges::count(completions, IBV_WC_SUCCESS, &ibv_wc::status);
}

class Failures : public Pair {
 protected:
  static constexpr uint64_t kCount = 8;
  static constexpr uint64_t kFirstReceive = 100;
  static constexpr size_t kLength = 2500;

  // READs into a slot each, posted one by one, so that the later ones meet a QP that has failed.
  void fail_request(uint64_t bad, bool shared_cq, bool move_to_err) {
    const Cq send_cq(device, 2 * kCount);
    const Cq own_cq(device, kCount);
    const Qp qp = a.make_qp(send_cq, shared_cq ? send_cq : own_cq);
    a.buffer.clear();
    b.renew({});
    b.buffer.fill(1);
    connect(qp, b.qp);

    std::vector<ibv_wc> all;
    for (uint64_t id = 0; id < kCount; ++id) {
      qp.post(wr::recv(kFirstReceive + id));
      qp.post(wr::read(id, {a.buffer.sge(id * kLength, kLength)},
                       id == bad ? Remote{} : b.buffer.remote()));
      if (random.one_in(3)) settle();
      if (random.one_in(2)) append(all, send_cq.poll(2));
    }
    if (move_to_err) qp.move_to(IBV_QPS_ERR);
    append(all, send_cq.wait((shared_cq ? 2 : 1) * kCount - all.size()));
    if (!shared_cq) append(all, own_cq.wait(kCount));

    const auto receives = std::stable_partition(
        all.begin(), all.end(), [](const ibv_wc& wc) { return wc.wr_id < kFirstReceive; });
    EXPECT_TRUE(match({receives, all.end()}, flushed(kFirstReceive, kCount)));
    all.erase(receives, all.end());
    expect_sends(all, bad, move_to_err);
  }

  Random random;

 private:
  static void append(std::vector<ibv_wc>& all, const std::vector<ibv_wc>& more) {
    all.insert(all.end(), more.begin(), more.end());
  }

  // A move to ERR may overtake the failure; then all that was unfinished is flushed.
  void expect_sends(const std::vector<ibv_wc>& sends, uint64_t bad, bool may_be_overtaken) {
    const size_t done = count_successes(sends);
    ASSERT_LE(done, bad);
    const bool overtaken = may_be_overtaken && sends.at(bad).status == IBV_WC_WR_FLUSH_ERR;
    EXPECT_TRUE(match(sends, overtaken ? succeeded(0, done) + flushed(done, kCount - done)
                                       : succeeded(0, bad) + failed(bad, IBV_WC_REM_ACCESS_ERR) +
                                             flushed(bad + 1, kCount - bad - 1)));
    for (size_t id = 0; id < done; ++id)
      EXPECT_TRUE(holds(a.buffer.bytes(id * kLength, kLength), 1));
    a.buffer.clear();
    settle();
    EXPECT_TRUE(a.buffer.is_blank());
  }
};

TEST_F(Failures, EachRequestOfASeriesFailsInTurn) {
  for (const bool shared_cq : {false, true}) {
    for (const bool move_to_err : {false, true}) {
      for (uint64_t bad = 0; bad < kCount; ++bad) {
        SCOPED_TRACE(testing::Message()
                     << bad << ", shared " << shared_cq << ", ERR " << move_to_err);
        ASSERT_NO_FATAL_FAILURE(fail_request(bad, shared_cq, move_to_err));
      }
    }
  }
}

TEST_F(Failures, ThePeerIsKilledInTheMiddleOfAMessage) {
  static constexpr size_t kLongBytes = 4 << 20;
  static constexpr uint32_t kReceives = 2000;
  const Buffer near(a.pd.get(), kLongBytes);
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    SCOPED_TRACE(to_string(opcode));
    Child peer([](const Line& parent) {
      const Device own;
      const Endpoint side(own, Role::kResponder, {.qp = {.recv_depth = kReceives}});
      const Buffer far(side.pd.get(), kLongBytes);
      side.qp.connect_to(parent.hear<Address>());
      side.qp.post(repeat(wr::recv(0, {far.sge()}), kReceives));
      parent.say(side.qp.address());
      parent.say(far.remote());
      pause();
    });
    a.renew({});
    peer.say(a.qp.address());
    a.qp.connect_to(peer.hear<Address>(), {.retry_count = 1});
    const auto far = peer.hear<Remote>();

    a.qp.post(repeat(wr::any(opcode, 0, {near.sge()}, far), kCount));
    ASSERT_TRUE(match(a.send_cq.wait(1), succeeded(0)));
    peer.kill();
    a.qp.post(wr::any(opcode, kCount, {near.sge()}, far));  // in case all the others have finished
    const std::vector<ibv_wc> rest = a.send_cq.wait(kCount);
    const size_t done = count_successes(rest);
    ASSERT_LT(done, kCount);
    EXPECT_TRUE(match(rest, succeeded(1, done) + failed(done + 1, IBV_WC_RETRY_EXC_ERR) +
                                flushed(done + 2, kCount - done - 1)));
  }
}

}  // namespace
}  // namespace mana::test

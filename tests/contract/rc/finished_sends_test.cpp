// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A program that retries flushed requests sends duplicates if a finished one comes back as flushed.
#include <algorithm>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class FinishedSends : public Pair {
 protected:
  static constexpr uint64_t kCount = 10;

  // Each is acknowledged by itself, and the sender does not poll. So the adapter reports only the
  // first, and waits to be armed again.
  void finish_sends(bool signaled = true) {
    for (uint64_t id = 0; id < kCount; ++id) {
      a.qp.post(prepare(IBV_WR_SEND, id, 2500).signaled(signaled));
      ASSERT_TRUE(yields(b.recv_cq, succeeded(id)));
      settle();
    }
  }

  // The sender has failed by itself. Firmware without error CQEs then says nothing more, so only
  // what it had reported before is sure to succeed.
  void expect_finished_sends_then(const Outcomes& rest) {
    if (!has_error_cqes()) wait_for_fatal(a.qp);
    const std::vector<ibv_wc> all = a.send_cq.wait(kCount + rest.size());
    const size_t done = std::ranges::count(all, IBV_WC_SUCCESS, &ibv_wc::status);
    ASSERT_GE(done, has_error_cqes() ? kCount : 1);
    ASSERT_LE(done, kCount);
    EXPECT_TRUE(match(all, succeeded(0, done) + flushed(done, kCount - done) + rest));
    EXPECT_TRUE(is_empty(a.send_cq));
  }

  static Send doomed_write(const Endpoint& from, const Endpoint& to, uint64_t id) {
    return wr::write(id, {from.buffer.sge(0, 8)}, to.buffer.remote(to.buffer.size())).unsignaled();
  }
};

TEST_F(FinishedSends, V54_TheySucceedAfterAMoveToErr) {
  for (const uint32_t psn : {0U, 0xff'fff0U}) {
    reconnect({}, {.psn = psn});
    finish_sends();
    a.qp.move_to(IBV_QPS_ERR);
    EXPECT_TRUE(yields(a.send_cq, succeeded(0, kCount)));
  }
}

TEST_F(FinishedSends, V54_OnlyTheUnfinishedOnesBehindThemAreFlushed) {
  finish_sends();
  stall(kCount);
  a.qp.post(wr::write(kCount + 1));
  a.qp.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, kCount) + flushed(kCount, 2)));
}

TEST_F(FinishedSends, V54_UnsignaledOnesGiveNothingAfterAMoveToErr) {
  finish_sends(false);
  a.qp.move_to(IBV_QPS_ERR);
  a.qp.post(wr::send(kCount));
  EXPECT_TRUE(yields(a.send_cq, flushed(kCount)));
}

TEST_F(FinishedSends, V52_TheySucceedWhenALaterRequestFails) {
  finish_sends();
  a.qp.post(doomed_write(a, b, kCount));
  settle();
  expect_finished_sends_then(failed(kCount, IBV_WC_REM_ACCESS_ERR));
}

TEST_F(FinishedSends, V53_TheySucceedWhenTheQpFailsAsAResponder) {
  finish_sends();
  b.qp.post(doomed_write(b, a, 0));
  settle();
  expect_finished_sends_then({});
}

}  // namespace
}  // namespace mana::test

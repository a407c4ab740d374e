// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

enum Step { kBeforeArm, kBeforePoll, kBeforeSleep, kSteps };

class Wakeups : public Pair {
 protected:
  Wakeups() : Pair({.notified = true}) {}

  // Runs arm, poll, sleep until `cq` gives a completion. `cause` makes one at the given step of the
  // first pass; leftover events are discarded first, so that none can stand in for a lost one.
  void expect_woken(const Cq& cq, int step, const std::function<void()>& cause,
                    const Outcomes& expected) {
    const auto reach = [&](Step now) {
      if (now != step) return;
      step = kSteps;
      cause();
      if (random_.one_in(2)) settle();
    };
    settle();
    while (try_cq_event(a.channel.get())) continue;
    for (;; wait_cq_event(device, a.channel.get())) {
      reach(kBeforeArm);
      cq.arm();
      reach(kBeforePoll);
      if (const std::vector<ibv_wc> polled = cq.poll(); !polled.empty()) {
        ASSERT_TRUE(match(polled, expected));
        return;
      }
      reach(kBeforeSleep);
    }
  }

  int any_step() { return static_cast<int>(random_.below(kSteps)); }

 private:
  Random random_;
};

TEST_F(Wakeups, ACompletionAtAnyStepOfTheLoop) {
  for (uint64_t id = 0; id < 100; ++id) {
    a.qp.post(wr::recv(id));
    expect_woken(
        a.recv_cq, any_step(), [&] { b.qp.post(wr::send(id)); }, succeeded(id));
    ASSERT_TRUE(yields(b.send_cq, succeeded(id)));
    expect_woken(
        a.send_cq, any_step(),
        [&] {
          a.qp.post({wr::read(0).unsignaled(), wr::write(id)});
        },
        succeeded(id));
  }
}

TEST_F(Wakeups, AFlushAtAnyStepOfTheLoop) {
  for (int step = 0; step < kSteps; ++step) {
    for (const bool sending : {false, true}) {
      reconnect();
      const Cq& cq = sending ? a.send_cq : a.recv_cq;
      const auto post = [&] { sending ? a.qp.post(wr::send(1)) : a.qp.post(wr::recv(1)); };
      post();
      expect_woken(
          cq, step, [&] { a.qp.move_to(IBV_QPS_ERR); }, flushed(1));
      for (int i = 0; i < 10; ++i) expect_woken(cq, any_step(), post, flushed(1));
    }
  }
}

}  // namespace
}  // namespace mana::test

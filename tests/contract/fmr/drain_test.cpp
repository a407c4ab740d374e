// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <algorithm>

#include "tests/contract/fmr/fixture.h"

namespace mana::test {
namespace {

class FmrDrain : public FmrPair {
 protected:
  static constexpr uint32_t kIos = 8;
  static constexpr uint32_t kRequests = 4 * kIos;
  static constexpr QpOptions kQueues{.send_depth = kRequests + 1, .recv_depth = kIos + 1};

  FmrDrain() : FmrPair({.notified = true}) {}

  void drain_200_times(bool sleeping) {
    for (int drain = 0; drain < 200; ++drain) {
      SCOPED_TRACE(drain);
      reconnect(kQueues);
      const std::vector<Fmr> fmrs = start_io();
      std::vector<ibv_wc> sends = a.send_cq.wait(random_.below(kRequests / 2));
      std::vector<ibv_wc> receives;
      if (sleeping) {
        a.send_cq.arm();
        a.recv_cq.arm();
      }
      a.qp.move_to(IBV_QPS_ERR);
      // The markers either join a flush under way or start one of their own.
      if (random_.one_in(2)) collect(sends, receives, sleeping, false);
      a.qp.post(wr::write(kRequests));
      a.qp.post(wr::recv(kIos));
      collect(sends, receives, sleeping, true);
      ASSERT_TRUE(ended_in_order(sends, kRequests));
      ASSERT_TRUE(ended_in_order(receives, kIos));
    }
  }

 private:
  std::vector<Fmr> start_io() {
    a.qp.post(repeat(wr::recv(0), kIos));
    b.qp.post(repeat(wr::recv(0), kIos));
    b.qp.post(repeat(wr::send(0), random_.between(1, kIos)));
    std::vector<Fmr> fmrs;
    std::vector<Send> chain;
    for (uint64_t id = 0; id < kRequests; id += 4) {
      const Fmr& fmr = fmrs.emplace_back(a.pd, 16);
      chain.push_back(
          fmr.registration(id, {range_of(a.buffer, 0, random_.between(1, a.buffer.size()))}));
      chain.push_back(wr::read(id + 1, {fmr.sge()}, b.buffer.remote()));
      chain.push_back(fmr.invalidation(id + 2).fenced());
      chain.push_back(wr::send(id + 3));
    }
    a.qp.post(chain);
    return fmrs;
  }

  // Until every request, and with `markers` those too, has ended.
  void collect(std::vector<ibv_wc>& sends, std::vector<ibv_wc>& receives, bool sleeping,
               bool markers) {
    const auto all_ended = [&] {
      for (const auto& [cq, list] : {std::pair{&a.send_cq, &sends}, {&a.recv_cq, &receives}}) {
        if (sleeping) cq->arm();
        for (std::vector<ibv_wc> some; !(some = cq->poll(3)).empty();)
          list->insert(list->end(), some.begin(), some.end());
      }
      return sends.size() >= kRequests + markers && receives.size() >= kIos + markers;
    };
    if (!sleeping) return device.wait_until(all_ended, "the drain");
    do {
      wait_cq_event(device, a.channel.get());
    } while (!all_ended());
  }

  static testing::AssertionResult ended_in_order(const std::vector<ibv_wc>& all, size_t marker) {
    const size_t done =
        std::min<size_t>(std::ranges::count(all, IBV_WC_SUCCESS, &ibv_wc::status), marker);
    return match(all, succeeded(0, done) + flushed(done, marker + 1 - done));
  }

  Random random_;
};

TEST_F(FmrDrain, V55_TwoHundredDrainsCompleteForAPoller) {
  drain_200_times(false);
}

TEST_F(FmrDrain, V55_TwoHundredDrainsCompleteForASleeper) {
  drain_200_times(true);
}

}  // namespace
}  // namespace mana::test

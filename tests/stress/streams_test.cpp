// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/stress/ledger.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

enum class Interface { kPlain, kExtended, kEither };

struct Style {
  Interface posting = Interface::kEither;
  Interface polling = Interface::kEither;
  size_t most_polled = 8;
};

class Streams : public Pair {
 protected:
  // One wait covers a whole stream.
  Streams() : Pair({.extended_cqs = true}) { device.set_patience_seconds(600); }

  static QpOptions queues(uint32_t depth, uint32_t sges = 4) {
    return {depth, depth, sges, 2, 200, false, IBV_QPT_RC, kRcSendOps};
  }

  // Posts until the queue is full or the stream is over, then polls once.
  void step(Ledger& ledger, const Endpoint& from, const Endpoint& to, const Style& style) {
    ledger.refill_receives();
    while (post_some(ledger, from.qp, style)) continue;
    ledger.record_sends(poll_some(from.send_cq, style));
    ledger.record_receives(poll_some(to.recv_cq, style));
  }

  std::pair<uint64_t, uint64_t> run(uint64_t stream_seed, uint64_t count, const Style& style = {}) {
    Ledger ledger(a, b, stream_seed, count);
    device.wait_until(
        [&] {
          step(ledger, a, b, style);
          return ledger.is_settled();
        },
        "the stream");
    return ledger.digest();
  }

  uint64_t seed = announced_seed();
  Random random{seed};

 private:
  bool picks_extended(Interface interface) {
    return interface == Interface::kEither ? random.one_in(2) : interface == Interface::kExtended;
  }

  bool post_some(Ledger& ledger, const Qp& qp, const Style& style) {
    const std::vector<Send> chain = ledger.draft(random.between(1, Ledger::kLongestDraft));
    if (chain.empty()) return false;
    const Posted posted =
        picks_extended(style.posting) ? post_or_abort(qp, chain) : qp.try_post(chain);
    ledger.accept(posted.accepted);
    if (posted.error != ENOMEM) check(posted.error, "posting");
    if (posted.error) ledger.refuse(chain.size() - posted.accepted);
    return posted.error == 0;
  }

  Posted post_or_abort(const Qp& qp, const std::vector<Send>& batch) {
    if (random.one_in(5)) {
      ibv_qp_ex* extended = ibv_qp_to_qp_ex(qp);
      ibv_wr_start(extended);
      for (const Send& request : batch) build(extended, request);
      ibv_wr_abort(extended);
      return {0, 0};
    }
    const int error = try_post_batch(qp, batch);
    return {error, error ? 0 : batch.size()};
  }

  std::vector<ibv_wc> poll_some(const Cq& cq, const Style& style) {
    const size_t most = random.between(1, style.most_polled);
    return picks_extended(style.polling) ? poll_batch(cq, most) : cq.poll(most);
  }
};

TEST_F(Streams, EveryInterfaceGivesTheSameCompletions) {
  reconnect(queues(32));
  const auto expected = run(seed, 1000, {Interface::kPlain, Interface::kPlain});
  for (const Style style : {Style{Interface::kPlain, Interface::kExtended},
                            Style{Interface::kExtended, Interface::kPlain},
                            Style{Interface::kExtended, Interface::kExtended}, Style{}}) {
    reconnect(queues(32));
    EXPECT_EQ(run(seed, 1000, style), expected);
  }
}

TEST_F(Streams, AQueueKeptFullLosesNothingToRefusalsAndAborts) {
  for (const uint32_t sges : {1, 3, 15}) {
    reconnect(queues(random.between(5, 140), sges), {.mtu = IBV_MTU_256});
    run(random.next(), 1500, {.most_polled = 1});
  }
}

TEST_F(Streams, BothDirectionsAtOnceAcrossThePsnWrap) {
  reconnect(queues(64), {.psn = 0xff'ffff - random.below(2000), .timeout = 11});
  Ledger there(a, b, random.next(), 3000);
  Ledger back(b, a, random.next(), 3000);
  device.wait_until(
      [&] {
        step(there, a, b, {});
        step(back, b, a, {});
        return there.is_settled() && back.is_settled();
      },
      "both streams");
}

TEST_F(Streams, TheShallowestQueues) {
  for (const uint32_t depth : {1, 3}) {
    reconnect(queues(depth));
    run(random.next(), 500);
  }
}

TEST_F(Streams, Full_TheShallowestQueuesPastSixteenBits) {
  for (const uint32_t depth : {1, 3}) {
    reconnect(queues(depth));
    run(random.next(), 70'000);
  }
}

}  // namespace
}  // namespace mana::test

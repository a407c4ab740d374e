// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What becomes of an FMR whose requests were cut off by ERR, RESET or the QP's destruction.
#include <tuple>

#include "tests/contract/fmr/fixture.h"

namespace mana::test {
namespace {

enum class Requests { kNone, kRegistration, kInvalidation, kInvalidationThenMapping, kBoth };
enum class Fate { kExecuted, kNotExecuted, kPostedInErr };
enum class Ending { kErr, kReset, kDestroy };

class FmrRecovery : public FmrPair,
                    public testing::WithParamInterface<std::tuple<Requests, Fate, Ending>> {
 protected:
  // Leaves the requests unreported behind a stalled SEND. Returns whether a key is valid after it.
  bool cut_off(const Fmr& fmr, const Ranges& ranges) {
    const auto [requests, fate, ending] = GetParam();
    if (requests != Requests::kRegistration) {
      a.qp.post(fmr.registration(1, ranges));
      EXPECT_TRUE(yields(a.send_cq, succeeded(1)));
      keys.push_back(fmr.remote());
    }

    uint64_t posted = 0;
    const auto post = [&, held = fate == Fate::kNotExecuted](const Send& request) {
      a.qp.post((held ? request.fenced() : request).unsignaled());
    };
    stall(posted++);
    if (fate == Fate::kPostedInErr) a.qp.move_to(IBV_QPS_ERR);
    if (requests >= Requests::kInvalidation) post(fmr.invalidation(posted++));
    if (requests == Requests::kInvalidationThenMapping) check(fmr.try_map(ranges), "mapping");
    const bool registers = requests == Requests::kRegistration || requests == Requests::kBoth;
    if (registers) {
      post(fmr.registration(posted++, ranges));
      keys.push_back(fmr.remote());
    }
    settle();

    if (ending == Ending::kDestroy) {
      a.qp.destroy();
    } else {
      a.qp.move_to(ending == Ending::kErr ? IBV_QPS_ERR : IBV_QPS_RESET);
      EXPECT_TRUE(yields(a.send_cq, flushed(0, ending == Ending::kErr ? posted : 0)));
    }
    if (fate == Fate::kExecuted) return registers || requests == Requests::kNone;
    return requests != Requests::kRegistration;
  }

  bool any_key_is_valid() {
    bool valid = false;
    for (const Remote key : keys) {
      reconnect();
      b.qp.post(wr::write(1, {b.buffer.sge(0, 8)}, key));
      valid |= b.send_cq.wait().status == IBV_WC_SUCCESS;
    }
    return valid;
  }

  std::vector<Remote> keys;
};

TEST_P(FmrRecovery, MappingNoRangesKillsTheKeysAndMakesTheFmrUsableAgain) {
  const Fmr fmr(a.pd);
  Buffer old(a.pd.get(), kPageBytes);
  const bool valid = cut_off(fmr, {range_of(old, 0, kPageBytes)});
  ASSERT_EQ(any_key_is_valid(), valid);
  ASSERT_TRUE(!valid || ibv_dereg_mr(old.mr()) == EBUSY);

  ASSERT_EQ(fmr.try_map({}), 0);
  EXPECT_FALSE(any_key_is_valid());
  old.deregister();

  reconnect();
  register_page(fmr);
  EXPECT_EQ(status_of_write(fmr.remote()), IBV_WC_SUCCESS);
  a.qp.post(fmr.invalidation(2));
  EXPECT_TRUE(yields(a.send_cq, succeeded(2)));
}

std::string name_of(const testing::TestParamInfo<FmrRecovery::ParamType>& info) {
  constexpr const char* kRequests[]{"NoRequest", "Registration", "Invalidation",
                                    "InvalidationThenMapping", "Both"};
  constexpr const char* kFates[]{"Executed", "NotExecuted", "PostedInErr"};
  constexpr const char* kEndings[]{"Err", "Reset", "Destroy"};
  const auto [requests, fate, ending] = info.param;
  return std::string(kRequests[int(requests)]) + "_" + kFates[int(fate)] + "_" +
         kEndings[int(ending)];
}

INSTANTIATE_TEST_SUITE_P(
    , FmrRecovery,
    testing::Combine(testing::Values(Requests::kNone, Requests::kRegistration,
                                     Requests::kInvalidation, Requests::kInvalidationThenMapping,
                                     Requests::kBoth),
                     testing::Values(Fate::kExecuted, Fate::kNotExecuted, Fate::kPostedInErr),
                     testing::Values(Ending::kErr, Ending::kReset, Ending::kDestroy)),
    name_of);

class FmrPostedInErr : public FmrPair {
 protected:
  FmrPostedInErr() : FmrPair({.notified = true}) {}
};

TEST_F(FmrPostedInErr, ItsInvalidationSucceedsAndWakesASleeper) {
  const Fmr fmr(a.pd);
  a.qp.move_to(IBV_QPS_ERR);
  a.qp.post(fmr.registration(0, {range_of(a.buffer, 0, kPageBytes)}));
  ASSERT_TRUE(yields(a.send_cq, flushed(0)));

  reconnect();
  a.send_cq.arm();
  a.qp.post(fmr.invalidation(1));
  wait_cq_event(device, a.channel.get());
  ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
  register_page(fmr);
  EXPECT_EQ(status_of_write(fmr.remote()), IBV_WC_SUCCESS);
}

}  // namespace
}  // namespace mana::test

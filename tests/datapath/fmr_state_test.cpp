// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/fmr_state.h"

#include <gtest/gtest.h>

namespace mana::test {
namespace {

class FmrStates : public testing::Test {
 protected:
  static constexpr uint32_t kKey = 0x3301;

  uint32_t map_and_post() {
    EXPECT_TRUE(state.begin_mapping());
    state.finish_mapping();
    return state.registration_posted();
  }

  FmrKeys keys;
  FmrState& state = *keys.add(kKey);
};

TEST_F(FmrStates, EachMappingGetsTheNextTag) {
  for (uint32_t round = 1; round <= 600; ++round) {
    const uint32_t generation = map_and_post();
    ASSERT_EQ(generation & 0xff, (kKey + round) & 0xff);
    state.invalidation_ended(state.generation_of_tag(generation & 0xff), true);
  }
}

TEST_F(FmrStates, TheLateEndOfARegistrationWithTheSameTagFreesNoTable) {
  const uint32_t first = map_and_post();
  for (int round = 0; round < 256; ++round) {
    state.invalidation_ended(state.snapshot().generation, true);
    map_and_post();
  }
  state.registration_ended(first, true);
  EXPECT_TRUE(state.snapshot().table_in_flight);
}

TEST_F(FmrStates, TheOldPagesStayHeldUntilTheirInvalidationHasRun) {
  const uint32_t old = map_and_post();
  state.registration_ended(old, true);
  EXPECT_FALSE(state.begin_mapping());
  state.invalidation_posted(gdma::memory_key::Tag::get(old));
  EXPECT_TRUE(state.begin_mapping());
  EXPECT_TRUE(state.snapshot().previous_needs_pages);
  state.invalidation_ended(old, false);
  EXPECT_TRUE(state.snapshot().previous_needs_pages);
  state.invalidation_ended(old, true);
  EXPECT_FALSE(state.snapshot().previous_needs_pages);
}

TEST_F(FmrStates, RecordsOfAFreedFmrDoNotTouchTheNextOwnerOfItsKey) {
  const uint32_t stale = map_and_post();
  ASSERT_EQ(keys.add(kKey), &state);
  ASSERT_EQ(map_and_post() & 0xff, stale & 0xff);
  state.invalidation_ended(stale, true);
  EXPECT_TRUE(state.snapshot().current_needs_pages);
}

}  // namespace
}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/values.h"

#include <gtest/gtest.h>

namespace mana::sim::host {
namespace {

using namespace std::chrono_literals;

TEST(Values, ProbabilitiesAreFractionsOrPercentages) {
  EXPECT_EQ(parse_probability("0.02"), 0.02);
  EXPECT_EQ(parse_probability("2%"), 0.02);
  EXPECT_EQ(parse_probability("100%"), 1);
  for (const char* bad : {"", "%", "2", "101%", "-0.1", "nan", "inf", "0.1x", " 0.1", "1%%"}) {
    EXPECT_EQ(parse_probability(bad), std::nullopt) << bad;
  }
}

TEST(Values, DelaysNeedAUnitAndHaveALimit) {
  EXPECT_EQ(parse_delay("0"), 0ns);
  EXPECT_EQ(parse_delay("7ns"), 7ns);
  EXPECT_EQ(parse_delay("50us"), 50us);
  EXPECT_EQ(parse_delay("1.5ms"), 1500us);
  EXPECT_EQ(parse_delay("60s"), 60s);
  for (const char* bad : {"", "5", "s", "61s", "-1ms", "1h", "nans", "1e300ns", "1sms"}) {
    EXPECT_EQ(parse_delay(bad), std::nullopt) << bad;
  }
}

TEST(Values, SizesAndNumbersNeverWrap) {
  EXPECT_EQ(parse_bytes("0"), 0);
  EXPECT_EQ(parse_bytes("64K"), 65536);
  EXPECT_EQ(parse_bytes("3G"), 3ull << 30);
  for (const char* bad : {"", "K", "-1", "1.5M", "1KK", "17179869184G", "18446744073709551616"}) {
    EXPECT_EQ(parse_bytes(bad), std::nullopt) << bad;
  }
  EXPECT_EQ(parse_number32("0xffffffff"), 0xffff'ffff);
  EXPECT_EQ(parse_number32("010"), 10);
  EXPECT_EQ(parse_number32("0x100000000"), std::nullopt);
  EXPECT_EQ(parse_number32("0x"), std::nullopt);
}

TEST(Values, AFabricNameCannotLeaveItsDirectory) {
  EXPECT_EQ(parse_fabric_name("job-7.a_b"), "job-7.a_b");
  EXPECT_EQ(parse_fabric_name(std::string(65, 'a')), std::nullopt);
  for (const char* bad : {"", "../x", "a b", "a\n", "\xc3\xa4"}) {
    EXPECT_EQ(parse_fabric_name(bad), std::nullopt) << bad;
  }
}

}  // namespace
}  // namespace mana::sim::host

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <string_view>

#include "tests/adapter/driver.h"

namespace mana::test {

using namespace std::chrono_literals;

inline Completion progress(const Driver& driver, uint32_t psn, uint32_t msn) {
  return {.type = 7, .queue = driver.ids.read, .detail = 0x1f00'0000 | msn, .serial = psn};
}

inline testing::AssertionResult mentions(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "\"" << part << "\" is not in \"" << text << "\"";
}

// Runs the adapter out, and says whether all that the driver posted finished without an error.
inline testing::AssertionResult finishes(Testbed& bed, Driver& driver) {
  bed.run_out();
  const sim::QpStatus status = driver.status();
  if (status.state == sim::QpState::kRts && bed.violations.empty() &&
      status.acked_psn == ((driver.next_psn - 1) & 0xff'ffff)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "acked " << status.acked_psn << " of " << driver.next_psn - 1 << "\n"
         << bed.explanations << testing::PrintToString(bed.violations);
}

// The driver's first error CQE, or a CQE of type 0.
inline Completion first_error(Driver& driver) {
  for (const Completion& completion : driver.poll()) {
    if (completion.type == 34) return completion;
  }
  return {};
}

}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "tests/adapter/checks.h"
#include "tests/pci/guest.h"

namespace mana::test {

template <class Request>
testing::AssertionResult is_refused(Guest& guest, const Request& request, std::string_view reason) {
  guest.notes.clear();
  if (guest.ask(request).status == sim::StatusCode::kFailed) return mentions(guest.notes, reason);
  return testing::AssertionFailure() << "granted despite \"" << reason << "\"";
}

}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/handles.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "tests/support/print.h"

namespace mana::test {

void check(int error, const char* what) {
  if (error) throw std::system_error(error, std::generic_category(), what);
}

void check_destroyed(int error) {
  if (!error) return;
  std::fprintf(stderr, "destroying a verbs object gave %s\n", errno_name(error).c_str());
  std::abort();
}

}  // namespace mana::test

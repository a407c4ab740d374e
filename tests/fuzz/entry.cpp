// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mana::test::Input input({data, size});
  mana::test::fuzz(input);
  return 0;
}

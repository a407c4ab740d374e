// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Stands in for libFuzzer, with the two of its arguments that need no instrumentation.
#include <charconv>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <string_view>
#include <vector>

#include "sim/adapter/random.h"
#include "tests/fuzz/input.h"

namespace {

constexpr std::string_view kRuns = "-runs=";
constexpr uint32_t kMaxInputBytes = 1024;

void feed(const std::vector<uint8_t>& bytes) {
  mana::test::Input input(bytes);
  mana::test::fuzz(input);
}

bool feed_seeded(std::string_view count) {
  uint32_t runs = 0;
  const auto [end, error] = std::from_chars(count.begin(), count.end(), runs);
  if (error != std::errc() || end != count.end()) return false;
  mana::sim::Random random(1);
  for (uint32_t run = 0; run < runs; ++run) {
    std::vector<uint8_t> bytes(random.below(kMaxInputBytes));
    // Zero is the tamest choice, so inputs with more of them get further.
    const double tameness = 0.3 * random.below(4);
    for (uint8_t& byte : bytes) byte = random.chance(tameness) ? 0 : random.next();
    feed(bytes);
  }
  return true;
}

bool feed_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  if (file) feed({std::istreambuf_iterator(file), {}});
  return file.is_open();
}

}  // namespace

int main(int argc, char** argv) {
  bool understood = argc > 1;
  for (int i = 1; i < argc && understood; ++i) {
    const std::string_view argument = argv[i];
    understood = argument.starts_with(kRuns) ? feed_seeded(argument.substr(kRuns.size()))
                                             : feed_file(argv[i]);
  }
  if (understood) return 0;
  std::fprintf(stderr, "Usage: %s -runs=NUMBER | READABLE_FILE...\n", argv[0]);
  return 2;
}

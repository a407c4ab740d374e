// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <memory>
#include <optional>

#include "tests/fault/simulation.h"

namespace mana::test::fault {
namespace {

constexpr const char* kUsage =
    "Usage: fault_test FIRST_SEED COUNT   runs that many seeds, up to the first that fails\n"
    "       fault_test SEED               replays one, and prints all that happens\n";
constexpr unsigned kHangSeconds = 120;
constexpr uint64_t kReplayEvery = 100;
constexpr uint64_t kSeedsToSeeAll = 1000;

std::optional<uint64_t> parse_number(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

uint64_t run_seed(uint64_t seed, Tally& tally, std::FILE* log) {
  alarm(kHangSeconds);
  Journal journal(tally, log);
  simulate(seed, journal);
  return journal.digest();
}

// A replay logs and traces, which must not change its course.
void check_replay(uint64_t seed, uint64_t digest) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> log(std::fopen("/dev/null", "we"),
                                                            std::fclose);
  expect(log != nullptr, "cannot open /dev/null");
  Tally uncounted{};
  expect(run_seed(seed, uncounted, log.get()) == digest, "a replay took another course");
}

bool report(const Tally& tally, uint64_t count, uint64_t digest) {
  fmt::print("{} seeds passed, with digest {:016x} and\n", count, digest);
  bool saw_all = true;
  for (size_t i = 0; i < tally.size(); ++i) {
    fmt::print("{:>12} {}\n", tally[i], name_of(Seen(i)));
    saw_all &= tally[i] > 0;
  }
  if (saw_all || count < kSeedsToSeeAll) return true;
  fmt::print("Something above never happened, so it was not tested.\n");
  return false;
}

// `running` holds the seed while it runs.
bool run_seeds(uint64_t first, uint64_t count, bool verbose, std::optional<uint64_t>& running) try {
  Tally tally{};
  uint64_t digest_of_all = 0;
  for (uint64_t seed = first; seed - first < count; ++seed) {
    running = seed;
    const uint64_t digest = run_seed(seed, tally, verbose ? stdout : nullptr);
    if (seed % kReplayEvery == 0) check_replay(seed, digest);
    digest_of_all += digest;
  }
  running.reset();
  return report(tally, count, digest_of_all);
} catch (const std::exception& error) {
  fmt::print("{}\n", error.what());
  return false;
}

// In a child, so that the seed is also told after a crash or a hang.
int supervise(const char* program, uint64_t first, uint64_t count, bool verbose) {
  void* shared = mmap(nullptr, sizeof(std::optional<uint64_t>), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = shared == MAP_FAILED ? -1 : fork();
  auto* running = static_cast<std::optional<uint64_t>*>(shared);
  if (child == 0) return run_seeds(first, count, verbose, *running) ? 0 : 1;

  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) {
    std::perror(program);
    return 1;
  }
  if (WIFSIGNALED(status)) fmt::print("Ended by signal {}.\n", WTERMSIG(status));
  if (*running) fmt::print("Seed {0} failed. To replay it: {1} {0}\n", **running, program);
  return status == 0 ? 0 : 1;
}

}  // namespace
}  // namespace mana::test::fault

int main(int argc, char** argv) {
  using namespace mana::test::fault;
  const std::optional<uint64_t> first = argc > 1 ? parse_number(argv[1]) : std::nullopt;
  const std::optional<uint64_t> count = argc > 2 ? parse_number(argv[2]) : 1;
  if (!first || !count || argc > 3) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return supervise(argv[0], *first, *count, argc == 2);
}

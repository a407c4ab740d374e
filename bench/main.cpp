// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Takes one measurement of one provider. scripts/bench runs it and makes the report.
#include <fmt/core.h>
#include <valgrind/callgrind.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <ctime>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "bench/many_qps.h"
#include "bench/two_threads.h"
#include "bench/workloads.h"

namespace mana::bench {
namespace {

constexpr char kUsage[] =
    "Usage: mana-bench list\n"
    "       mana-bench time|doorbells|callgrind WORKLOAD legacy|extended|thread-domain\n"
    "       mana-bench shared-lines\n"
    "       mana-bench memory QUEUE_DEPTH\n"
    "       mana-bench life QPS\n"
    "\n"
    "Prints a name and a value for each figure. `callgrind` runs under that tool, with\n"
    "--instr-atstart=no. MANA_RIG_PROVIDER names the provider; the default is this build's.\n";

constexpr uint32_t kSliceOperations = 16 * kOperationStep;

void report(std::string_view name, double value) {
  fmt::print("{}\t{:.4f}\n", name, value);
}

double nanoseconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

// Slices are short, so that most of them are never interrupted. The first few only warm up. Two
// threads can crawl on a busy machine, hence the patience.
void report_time(Stage& stage, Workload::Run run, clockid_t clock, uint32_t slice_operations) {
  constexpr size_t kWarmUpSlices = 8;
  constexpr size_t kSlices = kWarmUpSlices + 31;
  constexpr double kPatienceNanoseconds = 1e9;
  std::vector<double> slices;
  const double first_start = nanoseconds_on(clock);
  for (double start = first_start;
       slices.size() < kSlices && start - first_start < kPatienceNanoseconds;) {
    run(stage, slice_operations);
    const double end = nanoseconds_on(clock);
    slices.push_back(end - std::exchange(start, end));
  }
  if (slices.size() > kWarmUpSlices) slices.erase(slices.begin(), slices.begin() + kWarmUpSlices);
  std::sort(slices.begin(), slices.end());
  report("ns", slices[slices.size() / 2] / slice_operations);
}

void report_doorbells(Stage& stage, Workload::Run run) {
  stage.rig().take_doorbells();
  run(stage, kOperationStep);
  report("doorbells", static_cast<double>(stage.rig().take_doorbells().size()) / kOperationStep);
}

void instrument(Stage& stage, Workload::Run run) {
  run(stage, kOperationStep);
  CALLGRIND_START_INSTRUMENTATION;
  run(stage, kSliceOperations);
  CALLGRIND_STOP_INSTRUMENTATION;
  report("operations", kSliceOperations);
}

const Workload& workload_named(std::string_view name) {
  for (const Workload& workload : workloads()) {
    if (workload.name == name) return workload;
  }
  throw std::invalid_argument(fmt::format("there is no workload named '{}'", name));
}

Variant variant_named(std::string_view name) {
  if (name == "legacy") return Variant::kLegacy;
  if (name == "extended") return Variant::kExtended;
  if (name == "thread-domain") return Variant::kThreadDomain;
  throw std::invalid_argument(fmt::format("there is no variant named '{}'", name));
}

uint32_t count_up_to(uint32_t most, std::string_view text) {
  uint32_t count = 0;
  const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
  if (end != text.end() || count < 1 || count > most)
    throw std::invalid_argument(fmt::format("'{}' is not a number from 1 to {}", text, most));
  return count;
}

void measure_workload(std::string_view measure, const Workload& workload, Variant variant) {
  const bool threaded = workload.classic == post_and_poll_in_two_threads;
  const Workload::Run run = variant == Variant::kThreadDomain ? workload.builder : workload.classic;
  if (!run || (workload.shape.fast_registration && variant != Variant::kExtended) ||
      (threaded && measure != "time"))
    throw std::invalid_argument(fmt::format("{} cannot be measured like that", workload.name));

  Stage stage(variant, workload.shape,
              measure == "doorbells" ? test::Doorbells::kRecorded : test::Doorbells::kIgnored);
  if (threaded) {
    // A longer slice hides the start of its thread.
    report_time(stage, run, CLOCK_MONOTONIC, 4 * kSliceOperations);
  } else if (measure == "time") {
    report_time(stage, run, CLOCK_THREAD_CPUTIME_ID, kSliceOperations);
  } else if (measure == "doorbells") {
    report_doorbells(stage, run);
  } else {
    instrument(stage, run);
  }
  stage.check_rings();
}

void dispatch(std::string_view command, const std::vector<std::string_view>& operands) {
  if (command == "list" && operands.empty()) {
    for (const Workload& workload : workloads())
      fmt::print("{}\t{}\t{}\n", workload.name, workload.group, workload.description);
  } else if ((command == "time" || command == "doorbells" || command == "callgrind") &&
             operands.size() == 2) {
    measure_workload(command, workload_named(operands[0]), variant_named(operands[1]));
  } else if (command == "shared-lines" && operands.empty()) {
    Stage stage(Variant::kLegacy, {});
    report("shared_lines", lines_written_by_both_sides(stage));
  } else if (command == "memory" && operands.size() == 1) {
    const QpMemory memory = memory_per_qp(count_up_to(2048, operands[0]));
    report("bytes", memory.bytes);
    report("read_ring_bytes", memory.read_ring_bytes);
  } else if (command == "life" && operands.size() == 1) {
    const LifeMilliseconds life = life_of_qps(count_up_to(10'000, operands[0]));
    report("create_ms", life.create);
    report("flush_ms", life.flush);
    report("destroy_ms", life.destroy);
  } else {
    throw std::invalid_argument("unknown command, or wrong number of arguments");
  }
}

}  // namespace
}  // namespace mana::bench

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw std::invalid_argument("no command");
    mana::bench::dispatch(argv[1], {argv + 2, argv + argc});
    return 0;
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "mana-bench: %s\n%s", error.what(), mana::bench::kUsage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mana-bench: %s\n", error.what());
    return 1;
  }
}

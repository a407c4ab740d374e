// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Takes one measurement of one provider. scripts/bench runs it and makes the report.
#include <fmt/format.h>
#include <valgrind/callgrind.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <ctime>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "bench/many_qps.h"
#include "bench/two_threads.h"
#include "bench/workloads.h"

namespace mana::bench {
namespace {

using Json = nlohmann::json;

constexpr char kUsage[] =
    "Usage: mana-bench list\n"
    "       mana-bench time|doorbells|callgrind WORKLOAD legacy|extended|thread-domain\n"
    "       mana-bench shared-lines\n"
    "       mana-bench memory QUEUE_DEPTH\n"
    "       mana-bench srq-memory\n"
    "       mana-bench life QPS\n"
    "\n"
    "Prints one JSON object. `callgrind` runs under that tool, with --instr-atstart=no.\n"
    "MANA_RIG_PROVIDER names the provider; the default is this build's.\n";

constexpr uint32_t kSliceOperations = 16 * kOperationStep;

constexpr Shape kUcxDefaults{
    .queue_depth = 256, .send_sges = 6, .inline_bytes = 64, .srq_message_bytes = 8256};

constexpr std::array<std::pair<std::string_view, Variant>, 3> kVariants{
    {{"legacy", Variant::kLegacy},
     {"extended", Variant::kExtended},
     {"thread-domain", Variant::kThreadDomain}}};

double nanoseconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

// Slices are short, so that most of them are never interrupted. The first few only warm up. Two
// threads can crawl on a busy machine, hence the patience.
Json time_of(Stage& stage, Workload::Run run, clockid_t clock, uint32_t slice_operations) {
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
  return {{"ns", slices[slices.size() / 2] / slice_operations}};
}

Json doorbells_of(Stage& stage, Workload::Run run) {
  stage.rig().take_doorbells();
  run(stage, kOperationStep);
  return {{"doorbells", static_cast<double>(stage.rig().take_doorbells().size()) / kOperationStep}};
}

Json instrument(Stage& stage, Workload::Run run) {
  run(stage, kOperationStep);
  CALLGRIND_START_INSTRUMENTATION;
  run(stage, kSliceOperations);
  CALLGRIND_STOP_INSTRUMENTATION;
  return {{"operations", kSliceOperations}};
}

const Workload& workload_named(std::string_view name) {
  for (const Workload& workload : workloads()) {
    if (workload.name == name) return workload;
  }
  throw std::invalid_argument(fmt::format("there is no workload named '{}'", name));
}

Variant variant_named(std::string_view name) {
  for (const auto& [known, variant] : kVariants) {
    if (known == name) return variant;
  }
  throw std::invalid_argument(fmt::format("there is no variant named '{}'", name));
}

uint32_t count_up_to(uint32_t most, std::string_view text) {
  uint32_t count = 0;
  const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
  if (end != text.end() || count < 1 || count > most)
    throw std::invalid_argument(fmt::format("'{}' is not a number from 1 to {}", text, most));
  return count;
}

// Null if the workload has no such variant.
Workload::Run run_of(const Workload& workload, Variant variant) {
  if (workload.shape.fast_registration && variant != Variant::kExtended) return nullptr;
  if (workload.shape.soft() && variant != Variant::kLegacy) return nullptr;
  return variant == Variant::kThreadDomain ? workload.builder : workload.classic;
}

Json list_workloads() {
  Json list;
  for (const Workload& workload : workloads()) {
    Json variants;
    for (const auto& [name, variant] : kVariants) {
      if (run_of(workload, variant)) variants.push_back(name);
    }
    list.push_back({{"name", workload.name},
                    {"group", workload.group},
                    {"description", workload.description},
                    {"variants", variants}});
  }
  return {{"compiler", MANA_COMPILER}, {"build_type", MANA_BUILD_TYPE}, {"workloads", list}};
}

Json measure_workload(std::string_view measure, const Workload& workload, Variant variant) {
  const bool threaded = workload.classic == post_and_poll_in_two_threads;
  const Workload::Run run = run_of(workload, variant);
  if (!run || (threaded && measure != "time"))
    throw std::invalid_argument(fmt::format("{} cannot be measured like that", workload.name));

  Stage stage(variant, workload.shape,
              measure == "doorbells" ? test::Doorbells::kRecorded : test::Doorbells::kIgnored);
  Json figures;
  if (threaded) {
    // A longer slice hides the start of its thread.
    figures = time_of(stage, run, CLOCK_MONOTONIC, 4 * kSliceOperations);
  } else if (measure == "time") {
    figures = time_of(stage, run, CLOCK_THREAD_CPUTIME_ID, kSliceOperations);
  } else if (measure == "doorbells") {
    figures = doorbells_of(stage, run);
  } else {
    figures = instrument(stage, run);
  }
  stage.check_rings();
  return figures;
}

Json dispatch(std::string_view command, const std::vector<std::string_view>& operands) {
  if (command == "list" && operands.empty()) return list_workloads();
  if ((command == "time" || command == "doorbells" || command == "callgrind") &&
      operands.size() == 2) {
    return measure_workload(command, workload_named(operands[0]), variant_named(operands[1]));
  }
  if (command == "shared-lines" && operands.empty()) {
    Stage stage(Variant::kLegacy, {});
    return {{"shared_lines", lines_written_by_both_sides(stage)}};
  }
  if (command == "memory" && operands.size() == 1) {
    const QpMemory memory = memory_per_qp({.queue_depth = count_up_to(2048, operands[0])});
    return {{"bytes", memory.bytes}, {"read_ring_bytes", memory.read_ring_bytes}};
  }
  if (command == "srq-memory" && operands.empty()) {
    const QpMemory memory = memory_per_qp(kUcxDefaults);
    return {{"bytes", memory.bytes}, {"staging_bytes", memory.staging_bytes}};
  }
  if (command == "life" && operands.size() == 1) {
    const LifeMilliseconds life = life_of_qps(count_up_to(10'000, operands[0]));
    return {{"create_ms", life.create}, {"flush_ms", life.flush}, {"destroy_ms", life.destroy}};
  }
  throw std::invalid_argument("unknown command, or wrong number of arguments");
}

}  // namespace
}  // namespace mana::bench

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw std::invalid_argument("no command");
    fmt::print("{}\n", mana::bench::dispatch(argv[1], {argv + 2, argv + argc}).dump());
    return 0;
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "mana-bench: %s\n%s", error.what(), mana::bench::kUsage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mana-bench: %s\n", error.what());
    return 1;
  }
}

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Measures one workload on one provider. scripts/bench runs it and makes the tables.
#include <fmt/core.h>
#include <valgrind/callgrind.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "bench/workloads.h"

namespace mana::bench {
namespace {

constexpr char kUsage[] =
    "Usage: mana-bench list\n"
    "       mana-bench WORKLOAD legacy|extended|thread-domain time|doorbells|instructions\n"
    "\n"
    "Prints nanoseconds or doorbells per operation. `instructions` is for callgrind with\n"
    "--instr-atstart=no, and prints the number of operations that it instrumented.\n"
    "MANA_RIG_PROVIDER names the provider's file; the default is this build's.\n";

// Enough to go round every ring once before a measurement starts.
constexpr uint32_t kSliceOperations = 16 * kOperationStep;
constexpr uint32_t kWarmUpOperations = 8 * kSliceOperations;

// Slices are short, so that most of them are never interrupted.
double nanoseconds_per_operation(Stage& stage, Workload::Run run) {
  using Clock = std::chrono::steady_clock;
  run(stage, kWarmUpOperations);
  std::array<std::chrono::duration<double, std::nano>, 31> slices{};
  for (auto& slice : slices) {
    const auto start = Clock::now();
    run(stage, kSliceOperations);
    slice = Clock::now() - start;
  }
  std::sort(slices.begin(), slices.end());
  return slices[slices.size() / 2].count() / kSliceOperations;
}

double doorbells_per_operation(Stage& stage, Workload::Run run) {
  stage.rig().take_doorbells();
  run(stage, kOperationStep);
  return static_cast<double>(stage.rig().take_doorbells().size()) / kOperationStep;
}

double instrumented_operations(Stage& stage, Workload::Run run) {
  run(stage, kOperationStep);
  CALLGRIND_START_INSTRUMENTATION;
  run(stage, kSliceOperations);
  CALLGRIND_STOP_INSTRUMENTATION;
  return kSliceOperations;
}

struct Measure {
  std::string_view name;
  double (*take)(Stage&, Workload::Run);
  test::Doorbells doorbells;
};
constexpr std::array kMeasures{
    Measure{"time", nanoseconds_per_operation, test::Doorbells::kIgnored},
    Measure{"doorbells", doorbells_per_operation, test::Doorbells::kRecorded},
    Measure{"instructions", instrumented_operations, test::Doorbells::kIgnored}};

struct NamedVariant {
  std::string_view name;
  Variant variant;
};
constexpr std::array kVariants{NamedVariant{"legacy", Variant::kLegacy},
                               NamedVariant{"extended", Variant::kExtended},
                               NamedVariant{"thread-domain", Variant::kThreadDomain}};

template <class Table>
const auto& find_by_name(const Table& table, std::string_view name, std::string_view kind) {
  for (const auto& entry : table) {
    if (entry.name == name) return entry;
  }
  throw std::invalid_argument(fmt::format("there is no {} named '{}'", kind, name));
}

double measure(const Workload& workload, Variant variant, const Measure& measure) {
  if (workload.fast_registration && variant != Variant::kExtended)
    throw std::invalid_argument(fmt::format("{} exists only as `extended`", workload.name));
  Stage stage({.variant = variant,
               .doorbells = measure.doorbells,
               .qps = workload.qps,
               .fast_registration = workload.fast_registration});
  const double result =
      measure.take(stage, variant == Variant::kThreadDomain ? workload.builder : workload.classic);
  stage.check_rings();
  return result;
}

void dispatch(const std::vector<std::string_view>& arguments) {
  if (arguments.size() == 1 && arguments[0] == "list") {
    for (const Workload& workload : workloads())
      fmt::print("{}\t{}\t{}\n", workload.name, workload.group, workload.description);
    return;
  }
  if (arguments.size() != 3) throw std::invalid_argument("wrong number of arguments");
  fmt::print("{:.3f}\n", measure(find_by_name(workloads(), arguments[0], "workload"),
                                 find_by_name(kVariants, arguments[1], "variant").variant,
                                 find_by_name(kMeasures, arguments[2], "measure")));
}

}  // namespace
}  // namespace mana::bench

int main(int argc, char** argv) {
  try {
    mana::bench::dispatch({argv + 1, argv + argc});
    return 0;
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "mana-bench: %s\n%s", error.what(), mana::bench::kUsage);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mana-bench: %s\n", error.what());
    return 1;
  }
}

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "tools/mana-check/checks/catalogue.h"
#include "tools/mana-check/selftest/peer.h"

namespace mana::check {
namespace {

constexpr int kExitUsage = 2;

void refuse_unknown_checks(const Options& options) {
  for (const std::string& name : options.only) {
    if (std::ranges::find(all_checks(), name, &Check::name) == all_checks().end()) {
      throw UsageError(fmt::format("there is no check '{}'; --list names them", name));
    }
  }
}

void examine(const Options& options, Report& report, const std::function<void()>& show_news) {
  std::optional<Peer> peer;
  if (options.peer) peer.emplace(*options.peer);
  const Device* device =
      choose_route(report, options, peer ? std::optional(peer->addresses()) : std::nullopt);
  show_news();
  if (!report.route || options.action == Options::Action::kReportOnly) return;

  const auto record = [&](Result result) {
    report.results.push_back(std::move(result));
    show_news();
  };
  Runner runner(all_checks(), *device, *report.route, options);
  if (!peer) {
    runner.run_alone(record);
  } else if (options.listens) {
    runner.follow(peer->accept(options.tcp_port), record);
  } else {
    runner.lead(peer->connect(options.tcp_port, options.patience), record);
  }
}

Problem interruption(const Options& options, const char* reason) {
  if (!options.peer) {
    return {"interrupted", fmt::format("The self-test broke off: {}.", reason),
            "See whether this user has run out of memory, processes or descriptors."};
  }
  return {"no-peer", fmt::format("The test with the peer broke off: {}.", reason),
          "Start the same version with --listen on one host first. Each must give --peer the "
          "other's address, and the TCP port must be open between them."};
}

int check_machine(const Options& options) {
  Report report;
  TextPrinter printer(report);
  survey(report, options);
  if (!options.json) printer.print_survey();
  try {
    examine(options, report, [&] {
      if (!options.json) printer.print_news();
    });
  } catch (const std::runtime_error& failure) {
    report.problems.push_back(interruption(options, failure.what()));
  }
  if (options.json) {
    print_json(report);
  } else {
    printer.print_summary();
  }
  return report.is_good() ? EXIT_SUCCESS : EXIT_FAILURE;
}

int execute(const Options& options) {
  switch (options.action) {
    case Options::Action::kHelp:
      fmt::print("{}", options.help);
      return EXIT_SUCCESS;
    case Options::Action::kVersion:
      fmt::print("mana-check {}\n", MANA_VERSION);
      return EXIT_SUCCESS;
    case Options::Action::kList:
      for (const Check& check : all_checks()) fmt::print("{:22}{}\n", check.name, check.claim);
      return EXIT_SUCCESS;
    default:
      refuse_unknown_checks(options);
      return check_machine(options);
  }
}

}  // namespace
}  // namespace mana::check

int main(int count, char** arguments) {
  using namespace mana::check;
  try {
    const int status = execute(parse_options(count, arguments));
    if (fflush(stdout) != 0 || ferror(stdout)) throw std::runtime_error("cannot write the output");
    return status;
  } catch (const UsageError& failure) {
    fprintf(stderr, "mana-check: %s\nTry 'mana-check --help'.\n", failure.what());
    return kExitUsage;
  } catch (const std::exception& failure) {
    fprintf(stderr, "mana-check: %s\n", failure.what());
    return EXIT_FAILURE;
  }
}

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/base/options.h"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>

namespace mana::check {
namespace {

// CLI11 would read a number with a leading 0 as octal.
template <class Target>
CLI::Option* add_number(CLI::App& app, const std::string& name, Target& target, uint32_t least,
                        uint32_t most, const std::string& help) {
  const auto store = [=, &target](const std::string& text) {
    uint32_t value = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc{} || stop != end || value < least || value > most) {
      throw UsageError(
          fmt::format("{}: '{}' is not a number from {} to {}", name, text, least, most));
    }
    target = Target(value);
  };
  return app.add_option_function<std::string>(name, store, help)
      ->type_name("N")
      ->trigger_on_parse();
}

void describe(CLI::App& app, Options& options) {
  using Action = Options::Action;
  // The last of these decides, and only once the whole line has proved right.
  const auto add_action = [&](const char* name, Action action, const char* help) {
    app.add_flag_callback(
           name, [&options, action] { options.action = action; }, help)
        ->trigger_on_parse();
  };
  app.set_help_flag();
  app.option_defaults()->take_last()->disable_flag_override();
  app.add_flag("--json", options.json, "Print a report for a bug tracker");
  app.add_option("--device", options.device,
                 "The device to test (default: the first that has RDMA)")
      ->type_name("NAME");
  add_number(app, "--port", options.port, 1, UINT8_MAX,
             "Its port (default: the first that is up and has a GID)");
  add_number(app, "--gid-index", options.gid_index, 0, UINT8_MAX,
             "The source GID (default: an IPv4 address, if there is one)");
  app.add_option("--only", options.only, "Run this check alone; may be repeated")
      ->type_name("CHECK")
      ->allow_extra_args(false)
      ->take_all();
  add_number(app, "--timeout", options.patience, 1, 3600,
             "How long to wait for a completion (default 5)")
      ->type_name("SECONDS");
  add_action("--report-only", Action::kReportOnly, "Send no traffic");
  add_action("--list", Action::kList, "List the checks");
  add_action("--help", Action::kHelp, "Print this help");
  add_action("--version", Action::kVersion, "Print the version");

  app.option_defaults()->group("Between two hosts, each of which names the other's RDMA address");
  app.add_option("--peer", options.peer, "Test against this host, and contact no other")
      ->type_name("HOST");
  app.add_flag("--listen", options.listens, "Wait for the peer to connect; start this side first");
  add_number(app, "--tcp-port", options.tcp_port, 0, UINT16_MAX,
             "Where the two meet (default 18517)");
  app.footer("Exits with 0 if nothing is wrong, 1 if something is, and 2 for a bad command line.");
}

void check_combinations(const Options& options) {
  if (options.listens && !options.peer) {
    throw UsageError("--listen needs --peer, the only host that may connect");
  }
  if (options.listens && !options.only.empty()) {
    throw UsageError("--only belongs on the side that does not listen");
  }
  if (options.tcp_port == 0 && !options.listens) throw UsageError("--tcp-port 0 needs --listen");
}

}  // namespace

Options parse_options(int count, char** arguments) {
  Options options;
  CLI::App app("Tells whether RDMA works on this machine's MANA adapter, and if not, why.",
               "mana-check");
  describe(app, options);
  options.help = app.help();
  try {
    // CLI11's own refusal of the rest would let a lone "--" pass.
    app.allow_extras()->parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (const std::vector<std::string> rest = app.remaining(); !rest.empty()) {
    throw UsageError(fmt::format("'{}' is not an option", rest.front()));
  }
  check_combinations(options);
  return options;
}

}  // namespace mana::check

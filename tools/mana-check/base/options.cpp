// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/base/options.h"

#include <fmt/core.h>
#include <getopt.h>

#include <charconv>
#include <string_view>

namespace mana::check {
namespace {

uint32_t number_in(std::string_view text, const char* name, uint32_t least, uint32_t most) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < least || value > most) {
    throw UsageError(
        fmt::format("--{}: '{}' is not a number from {} to {}", name, text, least, most));
  }
  return value;
}

void apply(Options& options, std::string_view name, const char* value) {
  using Action = Options::Action;
  const auto number = [&](uint32_t least, uint32_t most) {
    return number_in(value, name.data(), least, most);
  };
  if (name == "json") options.json = true;
  if (name == "device") options.device = value;
  if (name == "port") options.port = number(1, UINT8_MAX);
  if (name == "gid-index") options.gid_index = number(0, UINT8_MAX);
  if (name == "only") options.only.emplace_back(value);
  if (name == "timeout") options.patience = std::chrono::seconds(number(1, 3600));
  if (name == "peer") options.peer = value;
  if (name == "listen") options.listens = true;
  if (name == "tcp-port") options.tcp_port = number(0, UINT16_MAX);
  if (name == "report-only") options.action = Action::kReportOnly;
  if (name == "list") options.action = Action::kList;
  if (name == "help") options.action = Action::kHelp;
  if (name == "version") options.action = Action::kVersion;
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

const char kHelp[] = R"(Usage: mana-check [OPTION...]
Tells whether RDMA works on this machine's MANA adapter, and if not, why.

  --json             print a report for a bug tracker
  --device NAME      the device to test (default: the first that has RDMA)
  --port N           its port (default: the first that is up and has a GID)
  --gid-index N      the source GID (default: an IPv4 address, if there is one)
  --only CHECK       run this check alone; may be repeated
  --timeout SECONDS  how long to wait for a completion (default 5)
  --report-only      send no traffic
  --list             list the checks
  --help, --version

Between two hosts, each of which names the other's RDMA address:
  --peer HOST        test against this host, and contact no other
  --listen           wait for the peer to connect; start this side first
  --tcp-port N       where the two meet (default 18517)

Exits with 0 if nothing is wrong, 1 if something is, and 2 for a bad command line.
)";

Options parse_options(int count, char** arguments) {
  static constexpr option kOptions[] = {
      {"json", no_argument},           {"device", required_argument},
      {"port", required_argument},     {"gid-index", required_argument},
      {"only", required_argument},     {"timeout", required_argument},
      {"report-only", no_argument},    {"list", no_argument},
      {"help", no_argument},           {"version", no_argument},
      {"peer", required_argument},     {"listen", no_argument},
      {"tcp-port", required_argument}, {}};
  Options options;
  for (int which = 0; optind < count;) {
    const char* word = arguments[optind];
    const int found = getopt_long(count, arguments, "+:", kOptions, &which);
    if (found == ':') throw UsageError(fmt::format("{} needs a value", word));
    if (found != 0) throw UsageError(fmt::format("'{}' is not an option", word));
    apply(options, kOptions[which].name, optarg);
  }
  check_combinations(options);
  return options;
}

}  // namespace mana::check

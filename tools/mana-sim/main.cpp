// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The command line of mana-sim, and the subcommands that only ask the daemon something.

#include <fmt/format.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <random>

#include "tools/mana-sim/connection.h"
#include "tools/mana-sim/daemon_process.h"
#include "tools/mana-sim/device.h"
#include "tools/mana-sim/run.h"
#include "tools/mana-sim/values.h"

namespace mana::sim::host {
namespace {

constexpr int kExitUsage = 2;

// What an option's value is called, and what the user is told when it is not of that form.
struct Form {
  const char* name;
  const char* accepted;
};
constexpr Form kFabricName{"NAME", "1 to 64 letters, digits, dots, dashes or underscores"};
constexpr Form kProfileName{"NAME", "oldest, legacy, linux-7.3, extended or proposed"};
constexpr Form kProviderName{"ours|system", "ours or system"};
constexpr Form kNumber32{"N", "a number below 2^32, such as 4119 or 0x208"};
constexpr Form kNumber64{"N", "a number below 2^64, such as 42 or 0x2a"};
constexpr Form kDivisor{"N", "a number from 1 to 1000"};
constexpr Form kBytes{"BYTES", "a number of bytes, such as 65536, 64K, 8M or 1G"};
constexpr Form kProbability{"P", "a probability from 0 to 1, such as 0.02 or 2%"};
constexpr Form kTime{"TIME", "a time up to 60s in ns, us, ms or s, such as 50us"};
constexpr Form kEventName{"", "port-down, port-up, qp-fatal or remove-device"};

std::optional<Provider> parse_provider(std::string_view text) {
  if (text == "ours") return Provider::kOurs;
  if (text == "system") return Provider::kSystem;
  return std::nullopt;
}

std::optional<Injection::Event> parse_event(std::string_view text) {
  if (text == "port-down") return Injection::Event::kPortDown;
  if (text == "port-up") return Injection::Event::kPortUp;
  if (text == "qp-fatal") return Injection::Event::kQpFatal;
  if (text == "remove-device") return Injection::Event::kRemoveDevice;
  return std::nullopt;
}

template <class Parse>
auto parse_or_refuse(const std::string& name, const std::string& text, Parse parse, Form form) {
  auto value = parse(text);
  if (!value) throw CLI::ValidationError(name, fmt::format("'{}' is not {}", text, form.accepted));
  return *value;
}

template <class Target, class Parse>
CLI::Option* add_value(CLI::App& command, const std::string& name, Target& target, Parse parse,
                       Form form, const std::string& help) {
  const auto store = [=, &target](const std::string& text) {
    target = parse_or_refuse(name, text, parse, form);
  };
  return command.add_option_function<std::string>(name, store, help)->type_name(form.name);
}

// The name of a private fabric is found nowhere else.
std::string absence_of(const std::string& fabric) {
  std::string text = fmt::format("the fabric '{}' is not running", fabric);
  const std::vector<std::string> others = FabricDirectory::running_fabrics();
  if (!others.empty()) text += "; give --fabric one of:";
  for (const std::string& name : others) text += ' ' + name;
  return text;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "mana-sim " MANA_VERSION);
    app_.require_subcommand(0, 1);
    describe_run();
    describe_device();
    status_ = add_subcommand("status", "Show processes, QPs and counters");
    status_->add_flag("--json", wants_json_, "Print JSON");
    inject_ = add_subcommand("inject", "Make something happen to the device");
    add_value(*inject_, "EVENT", event_, parse_event, kEventName, kEventName.accepted);
    add_value(*inject_, "--port", port_, parse_number32, kNumber32, "The port (default 1)");
    add_value(*inject_, "--qp", qp_, parse_number32, kNumber32, "The QP that is to fail");
    stop_ = add_subcommand("stop", "End the daemon; its programs lose the device");
  }

  // Returns an exit status if there is nothing more to do.
  std::optional<int> parse(int count, char** arguments) {
    // Whatever follows -- is the command's, word for word.
    char** const end = arguments + count;
    char** const dashes = std::find(arguments, end, std::string_view("--"));
    if (dashes != end) run_options_.command.assign(dashes + 1, end);
    try {
      app_.parse(static_cast<int>(dashes - arguments), arguments);
      check_combinations();
      if (!device_->parsed()) choose_fabric();
      return std::nullopt;
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      fmt::print(stderr, "mana-sim: {}\n{}\n", error.what(), advice(dashes != end));
      return kExitUsage;
    }
  }

  int failure_status() const {
    return run_->parsed() || device_->parsed() ? kExitRunFailed : EXIT_FAILURE;
  }

  int execute() const {
    if (run_->parsed()) return run(run_options_);
    if (device_->parsed()) {
      return serve_device(device_options_, run_options_.fabric_options, run_options_.watch);
    }
    const FabricDirectory directory = FabricDirectory::of_fabric(run_options_.fabric);
    std::optional<Connection> connection = Connection::to_running(directory);
    if (stop_->parsed()) {
      if (connection && connection->ask(Topic::kStop)) connection->await_end();
      directory.remove_if_abandoned();
      return EXIT_SUCCESS;
    }
    const std::optional<std::string> answer = connection ? ask(*connection) : std::nullopt;
    if (!answer) throw std::runtime_error(absence_of(run_options_.fabric));
    fmt::print("{}", *answer);
    checked(fflush(stdout), "cannot write the output");
    return EXIT_SUCCESS;
  }

 private:
  std::string advice(bool has_dashes) const {
    if (run_->parsed() && !has_dashes) return "Usage: mana-sim run [OPTIONS] -- COMMAND...";
    if (app_.get_subcommands().empty()) return "Try 'mana-sim --help'.";
    return fmt::format("Try 'mana-sim {} --help'.", app_.get_subcommands().front()->get_name());
  }

  CLI::App* add_subcommand(const std::string& name, const std::string& help) {
    CLI::App* command = app_.add_subcommand(name, help);
    add_value(*command, "--fabric", run_options_.fabric, parse_fabric_name, kFabricName,
              "Commands in the same fabric reach each other (default: that of the enclosing run, "
              "or 'default')");
    return command;
  }

  void describe_run() {
    run_ = add_subcommand("run", "Run the command after -- with a MANA device present");
    CLI::App& run = *run_;
    run.footer("Example: mana-sim run --loss 2% -- ibv_rc_pingpong -g 0");
    run.add_flag("--private", wants_private_fabric_, "Use a new fabric with a unique name")
        ->excludes("--fabric");
    add_value(run, "--provider", run_options_.provider, parse_provider, kProviderName,
              "libmana (default), or whichever provider libibverbs finds");
    describe_watching(run, "Exit with 123 after a protocol violation or the daemon's death");

    run.option_defaults()->group("Options of the fabric, set by its first run");
    FabricOptions& fabric = run_options_.fabric_options;
    add_value(run, "--profile", fabric.profile, parse_profile, kProfileName,
              "Kernel and firmware: oldest, legacy (default), linux-7.3, extended or proposed");
    add_value(run, "--part-id", fabric.part_id, parse_number32, kNumber32,
              "Report this vendor_part_id");
    add_value(run, "--memlock", fabric.memlock_bytes, parse_bytes, kBytes,
              "Limit each process's locked memory");
    run.add_flag_callback(
        "--unprivileged", [&fabric] { fabric.unprivileged = true; }, "Grant no capabilities");
    run.add_flag_callback(
           "--udev-names", [&fabric] { fabric.udev_names = true; },
           "Name the devices as udev does, and list the Ethernet one first")
        ->envname("MANA_SIM_UDEV_NAMES");
    run.add_flag_callback(
        "--no-guest-rdma", [&fabric] { fabric.no_guest_rdma = true; },
        "Be a VM that shows the device but cannot connect a QP");
    describe_wire(run);
  }

  void describe_device() {
    device_ = app_.add_subcommand("device", "Be the MANA device of virtual machines, by vfio-user");
    CLI::App& device = *device_;
    device.footer("Example: mana-sim device --socket /tmp/mana.sock");
    device
        .add_option("--socket", device_options_.sockets,
                    "Listen here for one guest; repeat it for each further guest")
        ->type_name("PATH")
        ->allow_extra_args(false);
    add_value(device, "--clock-divisor", device_options_.clock_divisor, parse_clock_divisor,
              kDivisor, "Make the adapter's timeouts this many times as long (default 1)");
    describe_watching(device, "Exit with 123 after a protocol violation");
    describe_wire(device);
  }

  void describe_watching(CLI::App& command, const std::string& help_for_strict) {
    WatchOptions& watch = run_options_.watch;
    command.add_flag("--strict", watch.strict, help_for_strict);
    command.add_flag("--trace", watch.trace, "Print each command, doorbell, WQE and CQE");
    command.add_option("--pcap", watch.capture_path, "Capture the fabric's packets")
        ->type_name("FILE");
  }

  void describe_wire(CLI::App& command) {
    FabricOptions& fabric = run_options_.fabric_options;
    add_value(command, "--loss", fabric.loss, parse_probability, kProbability,
              "Lose this share of the packets, such as 0.02 or 2%");
    add_value(command, "--reorder", fabric.reorder, parse_probability, kProbability,
              "Let this share of the packets be overtaken");
    add_value(command, "--delay", fabric.delay, parse_delay, kTime,
              "Delay every packet, such as by 50us");
    add_value(command, "--seed", fabric.seed, parse_number, kNumber64,
              "Seed for loss and reordering (default 1)");
  }

  void check_combinations() const {
    const auto require = [](bool holds, const char* otherwise) {
      if (!holds) throw CLI::ValidationError(otherwise);
    };
    require(!app_.get_subcommands().empty(),
            "name a subcommand: device, run, status, inject or stop");
    require(!run_->parsed() || !run_options_.command.empty(), "run needs a command after --");
    require(run_->parsed() || run_options_.command.empty(), "only run takes a command");
    const std::vector<std::string>& sockets = device_options_.sockets;
    require(!device_->parsed() || !sockets.empty(), "device needs --socket PATH");
    require(std::ranges::count(sockets, "") == 0, "--socket needs a path");
    require(sockets.size() <= kMaxGuests, "device serves at most 64 guests");
    if (!inject_->parsed()) return;
    if (!event_) throw CLI::ValidationError(fmt::format("inject needs {}", kEventName.accepted));
    const bool is_qp_event = event_ == Injection::Event::kQpFatal;
    const bool is_port_event = !is_qp_event && event_ != Injection::Event::kRemoveDevice;
    require(!is_qp_event || qp_, "qp-fatal needs --qp N");
    require(is_qp_event || !qp_, "--qp goes only with qp-fatal");
    require(is_port_event || !port_, "--port goes only with port-down and port-up");
  }

  void choose_fabric() {
    std::string& fabric = run_options_.fabric;
    if (wants_private_fabric_) fabric = fmt::format("{}.{:08x}", getpid(), std::random_device()());
    if (!fabric.empty()) return;
    const char* enclosing = getenv(kFabricVariable);
    fabric = enclosing && *enclosing
                 ? parse_or_refuse(kFabricVariable, enclosing, parse_fabric_name, kFabricName)
                 : "default";
  }

  std::optional<std::string> ask(Connection& connection) const {
    if (status_->parsed()) {
      return connection.ask(Topic::kStatus,
                            body_of(wants_json_ ? StatusFormat::kJson : StatusFormat::kText));
    }
    return connection.ask(Topic::kInject,
                          body_of(Injection{*event_, qp_ ? *qp_ : port_.value_or(1)}));
  }

  CLI::App app_{"Simulates an Azure MANA adapter and its kernel driver for unmodified programs.",
                "mana-sim"};
  CLI::App* run_ = nullptr;
  CLI::App* device_ = nullptr;
  CLI::App* status_ = nullptr;
  CLI::App* inject_ = nullptr;
  CLI::App* stop_ = nullptr;
  RunOptions run_options_;
  DeviceOptions device_options_;
  bool wants_private_fabric_ = false;
  bool wants_json_ = false;
  std::optional<Injection::Event> event_;
  std::optional<uint32_t> port_;
  std::optional<uint32_t> qp_;
};

}  // namespace
}  // namespace mana::sim::host

int main(int count, char** arguments) {
  using namespace mana::sim::host;
  int failure_status = EXIT_FAILURE;
  try {
    if (count == 3 && arguments[1] == kDaemonCommand) {
      become_daemon(FabricDirectory(arguments[2]));
      return EXIT_SUCCESS;
    }
    CommandLine command_line;
    if (const std::optional<int> status = command_line.parse(count, arguments)) return *status;
    failure_status = command_line.failure_status();
    return command_line.execute();
  } catch (const std::exception& failure) {
    fprintf(stderr, "mana-sim: %s\n", failure.what());
    return failure_status;
  }
}

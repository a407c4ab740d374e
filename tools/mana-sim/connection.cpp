// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/connection.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "sim/protocol/calls.h"
#include "tools/mana-sim/daemon_process.h"

namespace mana::sim::host {
namespace {

template <class Value>
std::string option_text(std::string_view name, Value value) {
  if constexpr (std::is_same_v<Value, bool>) {
    return fmt::format("{}{}", value ? "" : "no ", name);
  } else if constexpr (std::is_same_v<Value, Profile>) {
    return option_text(name, name_of(value));
  } else if constexpr (std::is_same_v<Value, std::chrono::nanoseconds>) {
    return option_text(name, value.count()) + "ns";
  } else {
    return fmt::format("{} {}", name, value);
  }
}

void refuse_conflicts(const FabricOptions& asked, const FabricOptions& running) {
  const auto compare = [&](std::string_view name, auto option) {
    if (!(asked.*option) || asked.*option == running.*option) return;
    throw std::runtime_error(fmt::format(
        "the fabric is already running with {}, which conflicts with {}; choose another --fabric",
        running.*option ? option_text(name, *(running.*option)) : option_text(name, false),
        option_text(name, *(asked.*option))));
  };
  compare("--profile", &FabricOptions::profile);
  compare("--part-id", &FabricOptions::part_id);
  compare("--memlock", &FabricOptions::memlock_bytes);
  compare("--unprivileged", &FabricOptions::unprivileged);
  compare("--udev-names", &FabricOptions::udev_names);
  compare("--no-guest-rdma", &FabricOptions::no_guest_rdma);
  compare("--loss", &FabricOptions::loss);
  compare("--reorder", &FabricOptions::reorder);
  compare("--delay", &FabricOptions::delay);
  compare("--seed", &FabricOptions::seed);
}

}  // namespace

Connection::Connection(Descriptor socket) : stream_(std::move(socket)) {}

std::optional<Connection> Connection::to_running(const FabricDirectory& directory) {
  Descriptor socket = directory.connect();
  if (!socket) return std::nullopt;
  Connection connection(std::move(socket));
  if (!connection.await_welcome()) return std::nullopt;  // the daemon was just ending
  return connection;
}

Connection Connection::to_fabric(const FabricDirectory& directory, const FabricOptions& options) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  do {
    if (std::optional<Connection> connection = to_running(directory)) {
      refuse_conflicts(options, connection->welcome_.options);
      return std::move(*connection);
    }
    if (std::optional<Connection> connection = to_new(directory, options)) {
      return std::move(*connection);
    }
    std::this_thread::sleep_for(2ms);  // another daemon is starting or ending
  } while (std::chrono::steady_clock::now() < deadline);
  directory.remove_if_abandoned();
  throw std::runtime_error("cannot start or reach the daemon in " + directory.path());
}

// A daemon that fails to start would only fail again, so there is one attempt.
std::optional<Connection> Connection::to_new(const FabricDirectory& directory,
                                             const FabricOptions& options) try {
  Descriptor lock = directory.claim();
  if (!lock) return std::nullopt;
  Connection connection(start_daemon(directory, std::move(lock), options));
  if (connection.await_welcome()) return connection;
  DaemonLog(directory).show();
  throw std::runtime_error("cannot start the daemon in " + directory.path());
} catch (const std::runtime_error&) {
  directory.remove_if_abandoned();
  throw;
}

std::optional<std::string> Connection::ask(Topic topic, std::string_view body) {
  stream_.queue(topic, body);
  stream_.flush();
  while (std::optional<ControlMessage> message = await_message()) {
    if (message->topic == Topic::kDone) return std::move(message->body);
    if (message->topic == Topic::kFailed) throw std::runtime_error(message->body);
    if (on_report_) on_report_(*message);
  }
  return std::nullopt;
}

bool Connection::receive_reports() {
  const bool is_alive = stream_.fill();
  while (const std::optional<ControlMessage> message = stream_.take()) on_report_(*message);
  return is_alive;
}

void Connection::await_end() {
  // Another run may join at the last moment and keep the daemon, so the wait has a limit.
  constexpr int kPatienceMs = 2000;
  const Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, welcome_.daemon_pid, 0)));
  shutdown(descriptor(), SHUT_WR);
  while (stream_.fill()) {
  }
  pollfd ended{.fd = process.get(), .events = POLLIN};
  if (process) poll(&ended, 1, kPatienceMs);
}

bool Connection::await_welcome() {
  const std::optional<ControlMessage> message = await_message();
  if (!message) return false;
  if (message->topic == Topic::kFailed) throw std::runtime_error(message->body);
  welcome_ = message->as<Welcome>();
  if (welcome_.version != kProtocolVersion) {
    throw std::runtime_error("the fabric belongs to another version of mana-sim");
  }
  return true;
}

std::optional<ControlMessage> Connection::await_message() {
  do {
    if (std::optional<ControlMessage> message = stream_.take()) return message;
  } while (stream_.fill());
  return std::nullopt;
}

DaemonLog::DaemonLog(const FabricDirectory& directory)
    : file_(open((directory.path() + '/' + kDaemonLog).c_str(), O_RDONLY | O_CLOEXEC)) {}

bool DaemonLog::show() const {
  bool has_text = false;
  std::array<char, 4096> chunk;
  for (ssize_t count = 0; (count = read(file_.get(), chunk.data(), chunk.size())) > 0;) {
    fwrite(chunk.data(), 1, count, stderr);
    has_text = true;
  }
  return has_text;
}

}  // namespace mana::sim::host

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "sim/daemon/host/fabric_directory.h"
#include "sim/protocol/control.h"

namespace mana::sim::host {

// The command's connection to a fabric's daemon.
class Connection {
 public:
  using ReportHandler = std::function<void(const ControlMessage&)>;

  // Gives nothing if the fabric is not running.
  static std::optional<Connection> to_running(const FabricDirectory& directory);
  // Starts the daemon if need be. Throws if it already runs with other options.
  static Connection to_fabric(const FabricDirectory& directory, const FabricOptions& options);

  uint64_t run_number() const { return welcome_.run; }
  int descriptor() const { return stream_.descriptor(); }
  void on_report(ReportHandler handler) { on_report_ = std::move(handler); }

  // Returns the answer, or nothing if the daemon is gone. Throws if the daemon refuses.
  std::optional<std::string> ask(Topic topic, std::string_view body = {});
  // Waits for more reports and handles them. Returns false if the daemon is gone.
  bool receive_reports();
  // Hangs up, and waits until the daemon has ended.
  void await_end();

 private:
  explicit Connection(Descriptor socket);
  // Starts a daemon, unless another holds the directory.
  static std::optional<Connection> to_new(const FabricDirectory& directory,
                                          const FabricOptions& options);

  bool await_welcome();
  std::optional<ControlMessage> await_message();

  ControlStream stream_;
  Welcome welcome_{};
  ReportHandler on_report_;
};

// What a daemon wrote to its stderr, even once the directory has been removed.
class DaemonLog {
 public:
  explicit DaemonLog(const FabricDirectory& directory);
  // Copies it to our stderr. Returns whether there was anything.
  bool show() const;

 private:
  Descriptor file_;
};

}  // namespace mana::sim::host

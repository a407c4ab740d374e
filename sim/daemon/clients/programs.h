// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/daemon/clients/doorbells.h"
#include "sim/daemon/clients/files.h"
#include "sim/daemon/clients/netlink_sockets.h"
#include "sim/daemon/clients/process.h"
#include "sim/daemon/host/file_tree.h"
#include "sim/protocol/socket.h"

namespace mana::sim::host {

// Serves the calls of sim/protocol/calls.h. No program can make the daemon wait.
class Programs {
 public:
  Programs(EventLoop& loop, Fabric& fabric, Reports& reports, std::string tree_root);

  void add(Descriptor socket, pid_t pid);
  bool empty() const { return connections_.empty(); }
  std::vector<int> pids() const;

 private:
  struct Connection {
    ProcessId id;
    pid_t pid;
    Descriptor socket;
    std::optional<EventLoop::Watch> watch;
    std::optional<Process> process;  // from kHello on
  };
  struct Outcome {
    Reply reply;
    Descriptor descriptor;
  };
  using Received = std::array<Descriptor, std::tuple_size_v<PassedDescriptors>>;

  void serve(Connection& connection);
  void drop(Connection& connection);
  Outcome greet(Connection& connection, const Request& request, Received received);
  Outcome attempt(Process& process, const Request& request, Descriptor shown);
  Outcome perform(Process& process, const Request& request);
  Outcome perform_on_file(Process& process, const Request& request,
                          const std::shared_ptr<OpenFile>& file);
  Outcome open(std::string_view node_name);
  Outcome finish_command(const CallResult& result);
  Outcome read(Process& process, FileId file, const Request& request);
  Outcome map(Process& process, const std::shared_ptr<OpenFile>& file, const Request& request);
  dev_t device_number(std::string_view node_name) const;
  void trace(const CommandTrace& command);

  EventLoop& loop_;
  Fabric& fabric_;
  Reports& reports_;
  FileTree tree_;
  Files files_;
  Doorbells doorbells_;
  NetlinkSockets netlink_sockets_;
  std::map<ProcessId, Connection> connections_;
  uint64_t last_id_ = 0;
  const Process* caller_ = nullptr;  // during a call
};

}  // namespace mana::sim::host

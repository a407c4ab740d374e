// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/clients/programs.h"

#include <fmt/format.h>
#include <sys/sysmacros.h>

#include <cstring>
#include <system_error>

namespace mana::sim::host {
namespace {

std::string_view node_name_in(const Request& request) {
  return {request.name.data(), strnlen(request.name.data(), request.name.size())};
}

void append_payload(std::string& line, std::string_view label, std::span<const std::byte> bytes) {
  if (!bytes.empty()) line += fmt::format(" {}=", label);
  for (const std::byte byte : bytes) line += fmt::format("{:02x}", std::to_integer<int>(byte));
}

}  // namespace

Programs::Programs(EventLoop& loop, Fabric& fabric, Reports& reports, std::string tree_root)
    : loop_(loop),
      fabric_(fabric),
      reports_(reports),
      tree_(std::move(tree_root), fabric.kernel()),
      files_(loop, fabric, reports),
      doorbells_(loop, fabric, reports),
      netlink_sockets_(loop, fabric.kernel()) {
  fabric.outlets().trace_command = [this](const CommandTrace& command) { trace(command); };
}

void Programs::add(Descriptor socket, pid_t pid) {
  const ProcessId id{++last_id_};
  Connection& connection = connections_[id];
  connection.id = id;
  connection.pid = pid;
  connection.socket = std::move(socket);
  connection.watch.emplace(
      loop_, connection.socket.get(),
      EventLoop::Handlers{.on_ready = [this, &connection] { serve(connection); },
                          .on_hangup = [this, &connection] { drop(connection); }});
}

std::vector<int> Programs::pids() const {
  std::vector<int> result;
  result.reserve(connections_.size());
  for (const auto& [id, connection] : connections_) result.push_back(connection.pid);
  return result;
}

void Programs::serve(Connection& connection) {
  Request request;
  PassedDescriptors passed{};
  const int error = receive_message(connection.socket.get(), request, passed);
  Received received{Descriptor(passed[0]), Descriptor(passed[1])};
  if (error == EAGAIN) return;
  if ((error && error != EMFILE) || request.version != kProtocolVersion) return drop(connection);
  if (error == EMFILE) {
    reports_.note({.pid = connection.pid}, kOutOfDescriptors);
    if (!connection.process) return drop(connection);
  }

  const Outcome outcome = connection.process
                              ? attempt(*connection.process, request, std::move(received[0]))
                              : greet(connection, request, std::move(received));
  const bool is_answered =
      send_message(connection.socket.get(), outcome.reply, {outcome.descriptor.get(), -1});
  if (!is_answered || !connection.process) drop(connection);
}

void Programs::drop(Connection& connection) {
  const ProcessId id = connection.id;
  connections_.erase(id);
  // Its last doorbells, on a page of its own or an inherited one, were rung while its QPs existed.
  doorbells_.take_all();
  fabric_.kernel().process_ended(id);
}

Programs::Outcome Programs::greet(Connection& connection, const Request& request,
                                  Received received) {
  if (request.call != Call::kHello) return {{.error = EPROTO}};
  const Subject subject{.run = request.argument, .pid = connection.pid};
  if (!received[1]) {
    reports_.note(subject, "cannot get at /proc/self/mem of this process, so it has no device");
    return {{.error = EACCES}};
  }
  connection.process.emplace(
      connection.id, subject,
      Process::Access{request.address, std::move(received[0]), std::move(received[1])}, files_);
  return {};
}

Programs::Outcome Programs::attempt(Process& process, const Request& request, Descriptor shown) {
  process.begin_attempt(request.shown_descriptor, std::move(shown));
  caller_ = &process;
  Outcome outcome;
  try {
    outcome = perform(process, request);
  } catch (const std::system_error& failure) {  // out of descriptors or disk space
    reports_.note(process.subject(), fmt::format("the daemon {}", failure.what()));
    outcome.reply.error = failure.code().value();
  }
  caller_ = nullptr;
  if (outcome.reply.error) outcome.reply.wanted_descriptor = process.wanted_descriptor();
  if (outcome.reply.wanted_descriptor == kNoDescriptor) process.end_call();
  return outcome;
}

Programs::Outcome Programs::perform(Process& process, const Request& request) {
  switch (request.call) {
    case Call::kRefresh:
      tree_.refresh();
      return {{.value = device_number(node_name_in(request))}};
    case Call::kOpen:
      return open(node_name_in(request));
    case Call::kNetlink:
      return {.descriptor = netlink_sockets_.add()};
    case Call::kSettle:
      return {};
    default:
      break;
  }
  const std::shared_ptr<OpenFile> file = files_.find(request.file);
  if (!file) return {{.error = EIO}};  // it belongs to an earlier daemon
  doorbells_.take(file->id());
  fabric_.catch_up();
  Outcome outcome = perform_on_file(process, request, file);
  files_.correct_token(file->id());
  return outcome;
}

Programs::Outcome Programs::perform_on_file(Process& process, const Request& request,
                                            const std::shared_ptr<OpenFile>& file) {
  Kernel& kernel = fabric_.kernel();
  switch (request.call) {
    case Call::kStat:
      return {{.value = file->device_number()}};
    case Call::kIoctl:
      return finish_command(kernel.ioctl(process, file->id(), request.argument, request.address));
    case Call::kWrite:
      return finish_command(kernel.write(process, file->id(), request.address, request.size_bytes));
    case Call::kRead:
      return read(process, file->id(), request);
    case Call::kMmap:
      return map(process, file, request);
    default:
      return {{.error = EPROTO}};
  }
}

Programs::Outcome Programs::open(std::string_view node_name) {
  const OpenResult result = fabric_.kernel().open(node_name);
  if (result.error) return {{.error = result.error}};
  return {.descriptor = files_.add(result.file, device_number(node_name), caller_->subject())};
}

Programs::Outcome Programs::finish_command(const CallResult& result) {
  if (!result.new_file) return {{.error = result.error}};
  const NewFile& made = *result.new_file;
  return {{.number_address = made.number_address, .number_size_bytes = made.number_size_bytes},
          files_.add(made.file, 0, caller_->subject())};
}

Programs::Outcome Programs::read(Process& process, FileId file, const Request& request) {
  std::array<std::byte, 64> room;  // larger than any event
  const auto event = std::span(room).first(std::min<uint64_t>(room.size(), request.size_bytes));
  const ReadResult result = fabric_.kernel().read(file, event);
  if (result.error) return {{.error = result.error}};
  if (!process.write(request.address, event.first(result.size_bytes))) return {{.error = EFAULT}};
  return {{.value = result.size_bytes}};
}

Programs::Outcome Programs::map(Process& process, const std::shared_ptr<OpenFile>& file,
                                const Request& request) {
  const MmapResult result =
      fabric_.kernel().mmap(file->id(), request.argument, request.size_bytes, request.shared);
  if (result.error) {
    reports_.note(process.subject(), fmt::format("cannot map a doorbell page: {}", result.reason));
    return {{.error = result.error}};
  }
  reports_.assign_page(result.doorbell_page, process.subject());
  return {.descriptor = doorbells_.map(file, result.doorbell_page)};
}

dev_t Programs::device_number(std::string_view node_name) const {
  for (const DeviceNode& node : fabric_.kernel().device_nodes()) {
    if (node.name == node_name) return makedev(node.major_number, node.minor_number);
  }
  return 0;
}

void Programs::trace(const CommandTrace& command) {
  if (!caller_ || !reports_.is_tracing()) return;
  const bool will_be_repeated =
      command.error == EAGAIN || (command.error && caller_->wanted_descriptor() != kNoDescriptor);
  if (will_be_repeated) return;
  std::string line = fmt::format("command {}", command.name);
  if (command.error) line += fmt::format(" failed ({})", std::strerror(command.error));
  if (!command.details.empty()) line += ": " + command.details;
  append_payload(line, "driver_request", command.driver_request);
  append_payload(line, "driver_response", command.driver_response);
  reports_.trace(caller_->subject(), line);
}

}  // namespace mana::sim::host

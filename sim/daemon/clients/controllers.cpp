// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/clients/controllers.h"

#include "sim/daemon/fabric/status_report.h"

namespace mana::sim::host {
namespace {

// A command's requests are small, and it reads each answer before it asks again.
constexpr size_t kMostUnservedBytes = 4096;

}  // namespace

void Controllers::add(Descriptor socket) {
  const uint64_t run = ++last_run_;
  Connection& connection = connections_.try_emplace(run, std::move(socket)).first->second;
  connection.watch.emplace(loop_, connection.stream.descriptor(),
                           EventLoop::Handlers{.on_ready = [this, run] { serve(run); },
                                               .on_hangup = [this, run] { drop(run); }});
  connection.stream.queue(Topic::kWelcome,
                          body_of(Welcome{kProtocolVersion, getpid(), run, fabric_.options()}));
}

void Controllers::turn_away(Descriptor socket) {
  ControlStream stream(std::move(socket));
  stream.queue(Topic::kFailed, kOutOfDescriptors);
  stream.flush();
}

void Controllers::flush() {
  for (auto& [run, connection] : connections_) {
    connection.stream.flush();
    connection.watch->await_room(connection.stream.unsent_bytes() > 0);
  }
}

void Controllers::serve(uint64_t run) {
  Connection& connection = connections_.at(run);
  ControlStream& stream = connection.stream;
  if (!stream.fill() || stream.untaken_bytes() > kMostUnservedBytes) return drop(run);
  while (const std::optional<ControlMessage> message = stream.take()) {
    if (!connection.has_sent_answer()) return drop(run);
    try {
      stream.queue(Topic::kDone, perform(run, *message));
    } catch (const std::runtime_error& failure) {
      stream.queue(Topic::kFailed, failure.what());
    }
    connection.answer_end_bytes = stream.queued_bytes();
  }
}

void Controllers::drop(uint64_t run) {
  reports_.unsubscribe(run);
  fabric_.adapter().set_tracing(reports_.is_tracing());
  connections_.erase(run);
}

std::string Controllers::perform(uint64_t run, const ControlMessage& message) {
  switch (message.topic) {
    case Topic::kJoin:
      reports_.subscribe(run, connections_.at(run).stream, message.as<JoinRequest>());
      fabric_.adapter().set_tracing(reports_.is_tracing());
      return {};
    case Topic::kLeave:
      return std::string(body_of(Farewell{connections_.size() == 1 && programs_.empty()}));
    case Topic::kStatus:
      return status_report(fabric_, programs_.pids(), reports_.violation_count(),
                           message.as<StatusFormat>());
    case Topic::kInject:
      fabric_.catch_up();
      fabric_.inject(message.as<Injection>());
      return {};
    case Topic::kStop:
      is_stop_requested_ = true;
      return {};
    default:
      throw std::runtime_error("the daemon does not know this request");
  }
}

}  // namespace mana::sim::host

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the mana-sim command and the daemon say to each other, on a stream socket.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "sim/kernel/interface/profile.h"
#include "sim/protocol/descriptor.h"

namespace mana::sim::host {

// Any connection keeps the daemon alive. It greets each with kWelcome, or refuses with kFailed.
enum class Topic : uint32_t {
  // From the command. Each is answered by kDone or kFailed.
  kJoin,    // JoinRequest: this connection is a run's
  kLeave,   // the run's command has ended
  kStatus,  // StatusFormat
  kInject,  // Injection
  kStop,

  // From the daemon.
  kWelcome,    // Welcome
  kDone,       // text; for kLeave, a Farewell
  kFailed,     // text
  kNote,       // a line for the user
  kViolation,  // a line about a provider's mistake
  kFrame,      // nanoseconds since 1970 as an int64_t, then an Ethernet frame
};

// The same for every program in a fabric. Each is unset unless the user gave it.
struct FabricOptions {
  std::optional<Profile> profile;
  std::optional<uint32_t> part_id;
  std::optional<uint64_t> memlock_bytes;
  std::optional<bool> unprivileged;
  std::optional<bool> udev_names;
  std::optional<bool> no_guest_rdma;
  std::optional<double> loss;
  std::optional<double> reorder;
  std::optional<std::chrono::nanoseconds> delay;
  std::optional<uint64_t> seed;

  // With the default in place of each unset option that has one.
  FabricOptions completed() const;
};

struct Welcome {
  uint32_t version;
  int32_t daemon_pid;
  uint64_t run;  // names this connection in kRunVariable
  FabricOptions options;
};

struct JoinRequest {
  bool trace;
  bool capture;
};

struct Farewell {
  bool was_last;  // so the daemon is ending
};

enum class StatusFormat : uint32_t { kText, kJson };

struct Injection {
  enum class Event : uint32_t { kPortDown, kPortUp, kQpFatal, kRemoveDevice };
  Event event;
  uint32_t number;  // of the port or QP
};

struct ControlMessage {
  Topic topic;
  std::string body;

  template <class Body>
  Body as() const {
    static_assert(std::is_trivially_copyable_v<Body>);
    if (body.size() != sizeof(Body)) {
      throw std::runtime_error("the fabric belongs to another version of mana-sim");
    }
    Body value{};
    std::memcpy(static_cast<void*>(&value), body.data(), sizeof value);
    return value;
  }
};

template <class Body>
std::string_view body_of(const Body& value) {
  static_assert(std::is_trivially_copyable_v<Body>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Buffers both directions, so it works on blocking and non-blocking sockets alike.
class ControlStream {
 public:
  explicit ControlStream(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }

  void queue(Topic topic, std::string_view body = {});
  // Sends what the socket takes. What a vanished peer cannot take is dropped.
  void flush();
  size_t unsent_bytes() const { return outgoing_.size() - sent_bytes_; }
  uint64_t queued_bytes() const { return queued_bytes_; }  // ever

  // Reads once. Returns false if the peer is gone.
  bool fill();
  // The next message that has arrived whole.
  std::optional<ControlMessage> take();
  size_t untaken_bytes() const { return incoming_.size() - taken_bytes_; }

 private:
  Descriptor socket_;
  std::string outgoing_;
  size_t sent_bytes_ = 0;
  uint64_t queued_bytes_ = 0;
  std::string incoming_;
  size_t taken_bytes_ = 0;
};

}  // namespace mana::sim::host

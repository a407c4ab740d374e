// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sim/pci/vfio/protocol.h"
#include "sim/protocol/descriptor.h"

namespace mana::sim::pci::vfio {

inline constexpr uint32_t kMaxDescriptors = 16;  // in one message
inline constexpr uint32_t kMaxBodyBytes = 8192;

struct Request {
  Header header{};
  std::vector<std::byte> body;
  std::vector<host::Descriptor> descriptors;
};

// Cuts a stream socket into requests, and never blocks. It reads no request while a reply waits for
// room, so it holds at most one of each.
class Connection {
 public:
  enum class State : uint8_t { kOpen, kClosed, kGarbled };

  explicit Connection(host::Descriptor socket) : socket_(std::move(socket)) {}

  State state() const { return state_; }
  int descriptor() const { return socket_.get(); }
  bool awaits_room() const { return !unsent_.empty(); }
  // Whether peek() has a request that the socket no longer shows.
  bool holds_request() const { return state_ == State::kOpen && missing().empty(); }

  // The next request if it is complete, until take().
  const Request* peek();
  Request take();
  void reply(const Header& request, int error, std::span<const std::byte> body);

 private:
  std::span<const std::byte> missing() const;
  bool receive_some();
  void flush();

  host::Descriptor socket_;
  State state_ = State::kOpen;
  Request next_;
  size_t received_bytes_ = 0;
  std::vector<std::byte> unsent_;
};

}  // namespace mana::sim::pci::vfio

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The stream over which the two sides of a self-test keep in step.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace mana::check {

// Sent as it is: every machine with MANA is little-endian.
struct Message {
  enum Kind : uint64_t { kHello = 0x6b68'632d'616e'616d, kStart, kMeet, kVerdict, kEnd };
  using Values = std::array<uint64_t, 7>;

  Kind kind;
  Values values{};
  std::array<char, 448> characters{};

  void set_text(std::string_view text);
  // Safe to print, whoever sent it.
  std::string text() const;
};

class Socket {
 public:
  explicit Socket(int fd) : fd_(fd) {}
  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Socket();
  int fd() const { return fd_; }

 private:
  int fd_;
};

// Every call throws std::runtime_error once the other side has gone.
class Link {
 public:
  explicit Link(Socket socket) : socket_(std::move(socket)) {}

  void send(const Message& message) const;
  // Leaves the message in the stream, for this process or its parent.
  std::optional<Message> peek(std::chrono::seconds patience) const;
  Message receive(std::chrono::seconds patience) const;

 private:
  Socket socket_;
};

}  // namespace mana::check

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/selftest/link.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace mana::check {
namespace {

[[noreturn]] void throw_hang_up() {
  throw std::runtime_error("the other side hung up");
}

}  // namespace

void Message::set_text(std::string_view text) {
  characters = {};
  text.copy(characters.data(), characters.size());
}

std::string Message::text() const {
  std::string text(characters.data(), strnlen(characters.data(), characters.size()));
  std::ranges::replace_if(
      text, [](char character) { return character < ' ' || character > '~'; }, '?');
  return text;
}

Socket::~Socket() {
  if (fd_ >= 0) close(fd_);
}

void Link::send(const Message& message) const {
  if (::send(socket_.fd(), &message, sizeof message, MSG_NOSIGNAL) != sizeof message) {
    throw_hang_up();
  }
}

std::optional<Message> Link::peek(std::chrono::seconds patience) const {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + patience;
  for (Message message{};;) {
    pollfd state{.fd = socket_.fd(), .events = POLLIN | POLLRDHUP};
    poll(&state, 1, patience.count() ? 100 : 0);
    const ssize_t size = recv(socket_.fd(), &message, sizeof message, MSG_PEEK | MSG_DONTWAIT);
    if (size == sizeof message) return message;
    if (state.revents & ~POLLIN) throw_hang_up();
    if (steady_clock::now() >= deadline) return std::nullopt;
    if (size > 0) usleep(1000);
  }
}

Message Link::receive(std::chrono::seconds patience) const {
  std::optional<Message> message = peek(patience);
  if (!message) throw std::runtime_error("the other side does not answer");
  if (recv(socket_.fd(), &*message, sizeof *message, 0) != sizeof *message) throw_hang_up();
  return *message;
}

}  // namespace mana::check

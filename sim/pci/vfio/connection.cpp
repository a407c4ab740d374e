// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/vfio/connection.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace mana::sim::pci::vfio {

const Request* Connection::peek() {
  flush();
  while (state_ == State::kOpen && !awaits_room()) {
    if (holds_request()) return &next_;
    if (!receive_some()) break;
  }
  return nullptr;
}

Request Connection::take() {
  received_bytes_ = 0;
  return std::exchange(next_, {});
}

// Of the header, or else of the body.
std::span<const std::byte> Connection::missing() const {
  if (received_bytes_ >= sizeof(Header)) {
    return std::span(next_.body).subspan(received_bytes_ - sizeof(Header));
  }
  return std::as_bytes(std::span(&next_.header, 1)).subspan(received_bytes_);
}

// It never reads into the next message, so descriptors belong to this one.
bool Connection::receive_some() {
  iovec data{const_cast<std::byte*>(missing().data()), missing().size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> control;
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  const ssize_t count = recvmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count <= 0) {
    if (count == 0 || errno != EAGAIN) state_ = State::kClosed;
    return false;
  }
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message); rights && rights->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
      next_.descriptors.emplace_back(number);
    }
  }
  if (message.msg_flags & MSG_CTRUNC || next_.descriptors.size() > kMaxDescriptors) {
    state_ = State::kGarbled;
  }

  received_bytes_ += count;
  if (received_bytes_ == sizeof(Header)) {
    const size_t body_bytes = next_.header.size_bytes - sizeof(Header);
    if (body_bytes > kMaxBodyBytes || next_.header.flags & Header::kTypeMask) {
      state_ = State::kGarbled;
    } else {
      next_.body.resize(body_bytes);
    }
  }
  return true;
}

void Connection::reply(const Header& request, int error, std::span<const std::byte> body) {
  if (request.flags & Header::kNoReply) return;
  const Header header{request.id, request.verb, static_cast<uint32_t>(sizeof header + body.size()),
                      Header::kReply | (error ? Header::kError : 0), static_cast<uint32_t>(error)};
  const std::span header_bytes = std::as_bytes(std::span(&header, 1));
  unsent_.assign(header_bytes.begin(), header_bytes.end());
  unsent_.insert(unsent_.end(), body.begin(), body.end());
  flush();
}

void Connection::flush() {
  if (unsent_.empty()) return;
  const ssize_t count =
      send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count >= 0) {
    unsent_.erase(unsent_.begin(), unsent_.begin() + count);
  } else if (errno != EAGAIN) {
    state_ = State::kClosed;
  }
}

}  // namespace mana::sim::pci::vfio

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/protocol/control.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace mana::sim::host {
namespace {

struct ControlHeader {
  Topic topic;
  uint32_t body_bytes;
};

}  // namespace

FabricOptions FabricOptions::completed() const {
  FabricOptions all = *this;
  all.profile = profile.value_or(Profile::kLegacy);
  all.unprivileged = unprivileged.value_or(false);
  all.udev_names = udev_names.value_or(false);
  all.no_guest_rdma = no_guest_rdma.value_or(false);
  all.loss = loss.value_or(0);
  all.reorder = reorder.value_or(0);
  all.delay = delay.value_or(std::chrono::nanoseconds(0));
  all.seed = seed.value_or(1);
  return all;
}

void ControlStream::queue(Topic topic, std::string_view body) {
  outgoing_ += body_of(ControlHeader{topic, static_cast<uint32_t>(body.size())});
  outgoing_ += body;
  queued_bytes_ += sizeof(ControlHeader) + body.size();
}

void ControlStream::flush() {
  while (unsent_bytes() > 0) {
    const ssize_t count =
        send(socket_.get(), &outgoing_[sent_bytes_], unsent_bytes(), MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0 && errno == EAGAIN) break;
    sent_bytes_ += count < 0 ? unsent_bytes() : count;
  }
  // Moving the rest only once it is the smaller part keeps the cost linear.
  if (sent_bytes_ >= unsent_bytes()) outgoing_.erase(0, std::exchange(sent_bytes_, 0));
}

bool ControlStream::fill() {
  incoming_.erase(0, std::exchange(taken_bytes_, 0));
  std::array<char, 65536> chunk;
  const ssize_t count = recv(socket_.get(), chunk.data(), chunk.size(), 0);
  if (count < 0) return errno == EINTR || errno == EAGAIN;
  incoming_.append(chunk.data(), count);
  return count > 0;
}

std::optional<ControlMessage> ControlStream::take() {
  const std::string_view rest = std::string_view(incoming_).substr(taken_bytes_);
  ControlHeader header{};
  if (rest.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, rest.data(), sizeof header);
  if (rest.size() - sizeof header < header.body_bytes) return std::nullopt;
  taken_bytes_ += sizeof header + header.body_bytes;
  return ControlMessage{header.topic, std::string(rest.substr(sizeof header, header.body_bytes))};
}

}  // namespace mana::sim::host

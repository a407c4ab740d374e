// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/vfio/server.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>

namespace mana::sim::pci::vfio {
namespace {

constexpr int kRequestsPerTurn = 64;

struct Failure {
  int error;
};

void fail_if(int error) {
  if (error) throw Failure{error};
}

template <class Body>
Body body_of(const Request& request) {
  if (request.body.size() < sizeof(Body)) throw Failure{EINVAL};
  Body body;
  std::memcpy(&body, request.body.data(), sizeof body);
  return body;
}

template <class Body>
std::vector<std::byte> bytes_of(const Body& body, size_t extra_bytes = 0) {
  std::vector<std::byte> bytes(sizeof body + extra_bytes);
  std::memcpy(bytes.data(), &body, sizeof body);
  return bytes;
}

std::vector<std::byte> agree_on_version(const Version& offer) {
  if (offer.major != 0) throw Failure{ENOTSUP};
  const std::string capabilities =
      R"({"capabilities":{"max_msg_fds":)" + std::to_string(kMaxDescriptors) + "}}";
  std::vector<std::byte> reply = bytes_of(Version{0, 0}, capabilities.size() + 1);
  std::memcpy(&reply[sizeof(Version)], capabilities.data(), capabilities.size());
  return reply;
}

uint64_t length_of(uint32_t region) {
  if (region >= kRegions) throw Failure{EINVAL};
  if (region == kRegisterBar) return kRegisterBarBytes;
  if (region == kMsixBar) return kMsixBarBytes;
  return region == kConfigSpace ? kConfigSpaceBytes : 0;
}

// No region can be mapped, so every store to a doorbell becomes a request.
RegionInfo describe_region(uint32_t region) {
  const uint64_t length = length_of(region);
  return {sizeof(RegionInfo), length > 0 ? kReadable | kWritable : 0, region, 0, length};
}

InterruptInfo describe_interrupts(uint32_t kind) {
  if (kind >= kInterruptKinds) throw Failure{EINVAL};
  if (kind != kMsix) return {sizeof(InterruptInfo), 0, kind, 0};
  return {sizeof(InterruptInfo), InterruptInfo::kByEventfd, kind, kVectors};
}

Access access_of(const Request& request) {
  const auto access = body_of<Access>(request);
  const uint64_t length = length_of(access.region);
  if (access.count > kMaxBodyBytes || access.offset > length ||
      access.count > length - access.offset) {
    throw Failure{EINVAL};
  }
  return access;
}

bool rings_doorbell(const Request& request) {
  if (request.header.verb != Verb::kWrite || request.body.size() < sizeof(Access)) return false;
  const auto access = body_of<Access>(request);
  return access.region == kRegisterBar && Function::is_doorbell(access.offset);
}

}  // namespace

Server::Server(host::Descriptor socket, Log& log, Switch& network, Clock& clock,
               uint32_t clock_divisor, uint8_t guest)
    : log_(log),
      connection_(std::move(socket)),
      function_({memory_, *this, log, network, clock, clock_divisor, guest}) {}

bool Server::run() {
  for (int i = 0; i < kRequestsPerTurn && connection_.peek(); ++i) serve(connection_.take());
  function_.run();
  if (connection_.state() == Connection::State::kGarbled) {
    log_.violation("closed the connection: what came through it is not vfio-user");
  }
  return connection_.state() == Connection::State::kOpen;
}

std::optional<Time> Server::next_deadline() const {
  return connection_.holds_request() ? Time::zero() : function_.next_deadline();
}

// Requests keep their order, so this stops at the first that could change what the adapter is
// using.
void Server::take_doorbells() {
  constexpr int kMostDoorbells = 4096;  // more than the socket holds
  for (int i = 0; i < kMostDoorbells; ++i) {
    const Request* request = connection_.peek();
    if (!request || !rings_doorbell(*request)) return;
    serve(connection_.take());
  }
}

void Server::serve(Request request) {
  try {
    connection_.reply(request.header, 0, execute(request));
  } catch (const Failure& failure) {
    log_.note("refused vfio-user command " + std::to_string(uint32_t(request.header.verb)) + ": " +
              std::strerror(failure.error));
    connection_.reply(request.header, failure.error, {});
  }
}

Server::Bytes Server::execute(Request& request) {
  switch (request.header.verb) {
    case Verb::kVersion:
      return agree_on_version(body_of<Version>(request));
    case Verb::kMap:
      // What comes without a file, such as a ROM, stays out of reach.
      if (request.descriptors.empty()) return {};
      fail_if(memory_->map(body_of<Map>(request), request.descriptors.front().get()));
      return {};
    case Verb::kUnmap:
      fail_if(memory_->unmap(body_of<Unmap>(request)));
      return bytes_of(body_of<Unmap>(request));
    case Verb::kDeviceInfo:
      return bytes_of(DeviceInfo{sizeof(DeviceInfo), DeviceInfo::kResettable | DeviceInfo::kPci,
                                 kRegions, kInterruptKinds});
    case Verb::kRegionInfo:
      return bytes_of(describe_region(body_of<RegionInfo>(request).region));
    case Verb::kInterruptInfo:
      return bytes_of(describe_interrupts(body_of<InterruptInfo>(request).kind));
    case Verb::kSetInterrupts:
      return set_interrupts(request);
    case Verb::kRead:
      return read_region(request);
    case Verb::kWrite:
      return write_region(request);
    case Verb::kReset:
      function_.reset();
      config_space_ = {};
      pending_.reset();
      return {};
  }
  throw Failure{ENOTSUP};
}

// A vector without an eventfd loses the one that it had, and a count of 0 stands for all vectors.
Server::Bytes Server::set_interrupts(Request& request) {
  const auto setting = body_of<SetInterrupts>(request);
  const uint32_t vectors = describe_interrupts(setting.kind).count;
  if (setting.first > vectors || setting.count > vectors - setting.first ||
      request.descriptors.size() > setting.count) {
    throw Failure{EINVAL};
  }
  if (!(setting.flags & SetInterrupts::kTrigger)) return {};
  const uint32_t first = setting.count > 0 ? setting.first : 0;
  request.descriptors.resize(setting.count > 0 ? setting.count : vectors);
  for (uint32_t i = 0; i < request.descriptors.size(); ++i) {
    eventfds_[first + i] = std::move(request.descriptors[i]);
    if (pending_[first + i]) interrupt(first + i);
  }
  return {};
}

void Server::interrupt(uint32_t vector) {
  pending_[vector] = !eventfds_[vector];
  if (eventfds_[vector]) eventfd_write(eventfds_[vector].get(), 1);
}

Server::Bytes Server::read_region(const Request& request) const {
  const Access access = access_of(request);
  Bytes reply = bytes_of(access, access.count);
  const std::span data = std::span(reply).last(access.count);
  if (access.region == kRegisterBar) function_.read(access.offset, data);
  if (access.region == kConfigSpace) config_space_.read(access.offset, data);
  return reply;
}

Server::Bytes Server::write_region(const Request& request) {
  const Access access = access_of(request);
  const std::span data = std::span(request.body).subspan(sizeof access);
  if (data.size() != access.count) throw Failure{EINVAL};
  if (access.region == kRegisterBar) function_.write(access.offset, data);
  if (access.region == kConfigSpace) config_space_.write(access.offset, data);
  return bytes_of(access);
}

}  // namespace mana::sim::pci::vfio

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "tests/guest/probe/probe.h"

namespace mana::test {

using Bytes = std::vector<std::byte>;

inline constexpr uint32_t kNoHandle = 0x7777;
inline constexpr uint32_t kRingBytes = 4 * kPageBytes;

template <class T>
Bytes bytes_of(const T& value, size_t size_bytes = sizeof(T)) {
  Bytes bytes(size_bytes);
  std::memcpy(bytes.data(), &value, std::min(size_bytes, sizeof(T)));
  return bytes;
}

class DeviceFile {
 public:
  explicit DeviceFile(const Device& device) {
    const std::string path = std::string("/dev/infiniband/") + device.context()->device->dev_name;
    fd_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
    if (fd_ < 0) check(errno, "open");
  }
  DeviceFile(const DeviceFile&) = delete;
  DeviceFile& operator=(const DeviceFile&) = delete;
  ~DeviceFile() { close(fd_); }

  int fd() const { return fd_; }

  // Shows the outcome. A command that has a response starts with that response's address.
  template <class Request>
  bool send(std::string_view what, uint32_t code, const Request& request, size_t response_bytes = 0,
            const Bytes& payload = {}) {
    const size_t size_bytes = sizeof(ib_uverbs_cmd_hdr) + sizeof request + payload.size();
    const ib_uverbs_cmd_hdr header{code, static_cast<uint16_t>(size_bytes / 4),
                                   static_cast<uint16_t>(response_bytes / 4)};
    Bytes message = bytes_of(header, size_bytes);
    std::memcpy(&message[sizeof header], &request, sizeof request);
    std::ranges::copy(payload, message.begin() + sizeof header + sizeof request);
    const uint32_t* address = words.data();
    if (response_bytes) std::memcpy(&message[sizeof header], &address, sizeof(uint64_t));
    words.fill(kUntouched);
    const ssize_t result = write(fd_, message.data(), message.size());
    show_call(what, result);
    return result > 0;
  }

  // Like send(), for a command whose response starts with a handle.
  template <class... Arguments>
  uint32_t create(std::string_view what, const Arguments&... arguments) {
    return send(what, arguments...) ? words[0] : kNoHandle;
  }

  // Tells how much of the last response the kernel wrote, and which of that is zero.
  void show_shape(std::string_view what) const {
    std::string shape;
    for (const uint32_t word : std::span(words).first(20).subspan(1))
      shape += word == kUntouched ? '.' : word ? 'x' : '0';
    show(fmt::format("{} response", what), shape);
  }

  std::array<uint32_t, 64> words{};  // the last response

 private:
  static constexpr uint32_t kUntouched = 0xaaaa'aaaa;

  int fd_;
};

// Fresh pages, which stay mapped until the program ends.
inline uint64_t map(size_t size_bytes = kRingBytes, int protection = PROT_READ | PROT_WRITE) {
  void* pages = mmap(nullptr, size_bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) check(errno, "mmap");
  return reinterpret_cast<uint64_t>(pages);
}

}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string_view>
#include <utility>

namespace mana::sim::host {

// Owns a file descriptor. A negative one stands for none.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// Throws std::system_error for errno. `what` reads as "cannot create X".
[[noreturn]] void throw_errno(std::string_view what);

// Passes on the result of a system call, or throws if it is negative.
template <class Result>
Result checked(Result result, std::string_view what) {
  if (result < 0) throw_errno(what);
  return result;
}

// Both ends are close-on-exec. The daemon's never blocks.
struct DescriptorPair {
  Descriptor program_end;
  Descriptor daemon_end;
};
DescriptorPair make_pipe_to_program();
DescriptorPair make_socket_pair();

}  // namespace mana::sim::host

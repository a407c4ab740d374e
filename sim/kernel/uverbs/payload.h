// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The driver-private part of a command and of its response, with the rules about their lengths.
#pragma once

#include "sim/kernel/core/call.h"

namespace mana::sim::kernel {

class Payload {
 public:
  // A robust kernel refuses what it does not understand, and zeroes what it does not answer.
  Payload(Call& call, bool robust, std::vector<std::byte> request, UserRange response);

  bool empty() const { return request_.empty(); }

  // `known_bytes` is the size of the structure in the modelled kernel.
  template <class T>
  T request(size_t min_bytes = sizeof(T), size_t known_bytes = sizeof(T)) const {
    return parse_prefix<T>(known_part(min_bytes, known_bytes));
  }
  void check_flags(uint32_t flags, uint32_t known_flags) const;
  // For a verb that takes none.
  void ignore() const;

  template <class T>
  void respond(const T& response, size_t known_bytes = sizeof(T)) const {
    write_response(bytes_of(response).first(known_bytes), false);
  }
  // The raw and RSS QPs of older kernels write all of their response, however little was asked.
  template <class T>
  void respond_in_full(const T& response) const {
    write_response(bytes_of(response), true);
  }

 private:
  std::span<const std::byte> known_part(size_t min_bytes, size_t known_bytes) const;
  void write_response(std::span<const std::byte> response, bool in_full) const;

  Call& call_;
  bool robust_;
  const std::vector<std::byte>& request_;  // kept by the call's trace
  UserRange response_;
};

}  // namespace mana::sim::kernel

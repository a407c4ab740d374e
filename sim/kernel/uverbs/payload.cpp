// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/uverbs/payload.h"

#include <cerrno>

namespace mana::sim::kernel {

Payload::Payload(Call& call, bool robust, std::vector<std::byte> request, UserRange response)
    : call_(call), robust_(robust), request_(call.trace.driver_request), response_(response) {
  call.trace.driver_request = std::move(request);
}

std::span<const std::byte> Payload::known_part(size_t min_bytes, size_t known_bytes) const {
  if (request_.size() < min_bytes) {
    refuse(EINVAL, "the driver's command has {} bytes and needs {}", request_.size(), min_bytes);
  }
  if (robust_ && !is_zero_from(request_, known_bytes)) {
    refuse(EOPNOTSUPP, "the driver's command is not zero past byte {}", known_bytes);
  }
  return std::span(request_).first(std::min(request_.size(), known_bytes));
}

void Payload::check_flags(uint32_t flags, uint32_t known_flags) const {
  if (robust_ && (flags & ~known_flags)) {
    refuse(EOPNOTSUPP, "the driver does not know the flags {:#x}", flags & ~known_flags);
  }
}

void Payload::ignore() const {
  known_part(0, 0);
  write_response({}, false);
}

void Payload::write_response(std::span<const std::byte> response, bool in_full) const {
  if (robust_ || !in_full)
    response = response.first(std::min(response.size(), response_.size_bytes));
  if (robust_) {
    call_.fill(response_, response);
  } else {
    call_.write(response_.address, response);
  }
  call_.trace.driver_response.assign(response.begin(), response.end());
}

}  // namespace mana::sim::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <span>
#include <type_traits>

#include "sim/pci/layout/message.h"
#include "sim/pci/machine.h"

namespace mana::sim::pci {

// One command under way.
struct Call {
  RequestHeader header;
  std::span<const std::byte> request;  // both without their headers
  std::span<std::byte> response;       // zeroed
  StatusCode status = StatusCode::kSuccess;
};

// Finds the handler of a command, and converts between messages and its structures.
class Commands {
 public:
  explicit Commands(Log& log) : log_(log) {}

  // Each handler is a member function that takes a request and perhaps the Call. It returns the
  // response or nothing, or throws a Refusal.
  template <class Service, class... Handlers>
  void add(Service* service, Handlers... handlers) {
    (add_one(service, handlers), ...);
  }

  void execute(Call& call) const;

 private:
  struct Entry {
    std::string_view name;
    std::function<void(Call&)> handle;
  };

  template <class Service, class Response, class Request, class... Context>
  void add_one(Service* service, Response (Service::*handler)(const Request&, Context...)) {
    const auto handle = [service, handler](Call& call) {
      Request request{};
      copy(call.request, std::as_writable_bytes(std::span(&request, 1)));
      if constexpr (std::is_void_v<Response>) {
        (service->*handler)(request, static_cast<Context>(call)...);
      } else {
        // Padding must not carry the device's own memory to the guest.
        static_assert(std::has_unique_object_representations_v<Response>);
        const Response response = (service->*handler)(request, static_cast<Context>(call)...);
        copy(std::as_bytes(std::span(&response, 1)), call.response);
      }
    };
    entries_[Request::kCommand.code] = {Request::kCommand.name, handle};
  }

  // As much as both have.
  static void copy(std::span<const std::byte> from, std::span<std::byte> to);

  Log& log_;
  std::map<uint32_t, Entry> entries_;
};

}  // namespace mana::sim::pci

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One call of the uverbs ioctl interface, for what libibverbs has no function for.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace mana::kernel {

class Method {
 public:
  Method(uint16_t object, uint16_t method);

  // Whatever is passed by reference must outlive call().
  template <class T>
  Method& input(uint16_t id, const T& value) {
    return input_bytes(id, std::as_bytes(std::span(&value, 1)));
  }
  template <class T>
  Method& output(uint16_t id, T& value) {
    return output_bytes(id, std::as_writable_bytes(std::span(&value, 1)));
  }
  Method& output_bytes(uint16_t id, std::span<std::byte> bytes);
  // An object's handle, or a file descriptor.
  Method& reference(uint16_t id, uint32_t number) { return add(id, 0, number); }
  // The object that the method creates. At most one.
  Method& new_object(uint16_t id, uint32_t& handle);

  // Gives 0 or an errno.
  int call(ibv_context& context);

 private:
  // As in <rdma/rdma_user_ioctl_cmds.h>, whose flexible array C++ cannot embed.
  struct Attribute {
    uint16_t id;
    uint16_t length;
    uint16_t flags;
    uint16_t reserved;
    uint64_t data;
  };
  struct Request {
    uint16_t length;
    uint16_t object;
    uint16_t method;
    uint16_t attribute_count;
    uint64_t reserved1;
    uint32_t driver_id;
    uint32_t reserved2;
    std::array<Attribute, 8> attributes;
  };

  Method& input_bytes(uint16_t id, std::span<const std::byte> bytes);
  Method& add(uint16_t id, size_t length, uint64_t data);

  Request request_;
  uint32_t* new_handle_ = nullptr;
  size_t new_handle_index_ = 0;
};

// For a command that destroys: a removed device counts as success if the application asked for
// that.
int destroy_result(int error);

}  // namespace mana::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/kernel/method.h"

#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstring>

#include "providers/mana/kernel/driver.h"
#include "uapi/mana_abi.h"

namespace mana::kernel {

Method::Method(uint16_t object, uint16_t method)
    : request_{.length = sizeof(ib_uverbs_ioctl_hdr),
               .object = object,
               .method = method,
               .driver_id = uapi::kDriverId} {
  static_assert(offsetof(Request, attributes) == sizeof(ib_uverbs_ioctl_hdr));
  static_assert(sizeof(Attribute) == sizeof(ib_uverbs_attr));
}

Method& Method::input_bytes(uint16_t id, std::span<const std::byte> bytes) {
  uint64_t data = 0;
  if (bytes.size() <= sizeof data) {
    std::memcpy(&data, bytes.data(), bytes.size());
  } else {
    data = reinterpret_cast<uintptr_t>(bytes.data());
  }
  return add(id, bytes.size(), data);
}

Method& Method::output_bytes(uint16_t id, std::span<std::byte> bytes) {
  return add(id, bytes.size(), reinterpret_cast<uintptr_t>(bytes.data()));
}

Method& Method::new_object(uint16_t id, uint32_t& handle) {
  new_handle_ = &handle;
  new_handle_index_ = request_.attribute_count;
  return add(id, 0, 0);
}

Method& Method::add(uint16_t id, size_t length, uint64_t data) {
  request_.attributes[request_.attribute_count++] = {
      .id = id, .length = uint16_t(length), .flags = UVERBS_ATTR_F_MANDATORY, .data = data};
  request_.length += sizeof(Attribute);
  return *this;
}

int Method::call(ibv_context& context) {
  if (ioctl(context.cmd_fd, RDMA_VERBS_IOCTL, &request_) != 0) return errno;
  if (new_handle_) *new_handle_ = uint32_t(request_.attributes[new_handle_index_].data);
  return 0;
}

int destroy_result(int error) {
  return error == EIO && *verbs_allow_disassociate_destroy ? 0 : error;
}

}  // namespace mana::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <cstddef>

#include "sim/kernel/uverbs/command.h"

namespace mana::sim::kernel {

bool Attributes::has(uint16_t id) const {
  return std::ranges::count(list_, id, &ib_uverbs_attr::attr_id) > 0;
}

const ib_uverbs_attr& Attributes::find(uint16_t id) const {
  const auto found = std::ranges::find(list_, id, &ib_uverbs_attr::attr_id);
  if (found == list_.end()) refuse(EINVAL, "attribute {:#x} is missing", id);
  return *found;
}

uint64_t Attributes::address_of(const ib_uverbs_attr& attribute) const {
  return address_ + sizeof(attribute) * (&attribute - list_.data());
}

// Up to eight bytes travel in place of the pointer.
std::vector<std::byte> Attributes::bytes(uint16_t id) const {
  const ib_uverbs_attr& attribute = find(id);
  if (attribute.len > sizeof(attribute.data)) return call_.read({attribute.data, attribute.len});
  const auto inside = bytes_of(attribute.data).first(attribute.len);
  return {inside.begin(), inside.end()};
}

std::vector<std::byte> Attributes::exact_bytes(uint16_t id, size_t size_bytes) const {
  if (find(id).len != size_bytes) refuse(EINVAL, "attribute {:#x} takes {} bytes", id, size_bytes);
  return bytes(id);
}

uint32_t Attributes::flags(uint16_t id, uint32_t known_flags) const {
  if (!has(id)) return 0;
  const uint64_t flags =
      find(id).len == sizeof(uint32_t) ? value<uint32_t>(id) : value<uint64_t>(id);
  if (flags & ~uint64_t{known_flags}) refuse(EINVAL, "the flags {:#x} include unknown ones", flags);
  return flags;
}

uint64_t Attributes::handle(uint16_t id) const {
  exact_bytes(id, 0);
  return find(id).data;
}

std::optional<int> Attributes::descriptor(uint16_t id) const {
  if (!has(id)) return std::nullopt;
  const uint64_t number = handle(id);
  if (number > INT32_MAX) refuse(EBADF, "attribute {:#x} is no descriptor", id);
  return static_cast<int>(number);
}

UserRange Attributes::output(uint16_t id) const {
  const ib_uverbs_attr& attribute = find(id);
  return {attribute.data, attribute.len};
}

void Attributes::put_bytes(uint16_t id, std::span<const std::byte> value) const {
  const ib_uverbs_attr& attribute = find(id);
  if (attribute.len < value.size())
    refuse(EINVAL, "attribute {:#x} takes {} bytes", id, value.size());
  call_.fill(output(id), value);
  const uint16_t flags = attribute.flags | UVERBS_ATTR_F_VALID_OUTPUT;
  call_.write(address_of(attribute) + offsetof(ib_uverbs_attr, flags), bytes_of(flags));
}

uint64_t Attributes::handle_address(uint16_t id) const {
  exact_bytes(id, 0);
  return address_of(find(id)) + offsetof(ib_uverbs_attr, data);
}

void Attributes::put_handle(uint16_t id, uint64_t handle) const {
  call_.write(handle_address(id), bytes_of(handle));
}

}  // namespace mana::sim::kernel

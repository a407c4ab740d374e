// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/vfio/guest_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

namespace mana::sim::pci::vfio {
namespace {

// Behind an IOMMU the guests decide how many there are. Linux's default limit is 65530 for the
// whole process, so all guests share this one.
constexpr size_t kMaxMappings = 60000;
constinit std::atomic<size_t> mapping_count = 0;

}  // namespace

int GuestMemory::map(const Map& request, int file) {
  if (request.length == 0 || request.length > ~request.address) return EINVAL;
  if (mapping_count >= kMaxMappings) return ENOSPC;
  if (auto after = mappings_.lower_bound(request.address + request.length);
      after != mappings_.begin()) {
    const auto& [address, mapping] = *--after;
    if (address + mapping.bytes.size() > request.address) return EEXIST;
  }
  // Beyond the end of its file, a mapping raises SIGBUS.
  struct stat status {};
  if (fstat(file, &status) != 0) return errno;
  const auto file_bytes = static_cast<uint64_t>(status.st_size);
  if (request.file_offset > file_bytes || request.length > file_bytes - request.file_offset) {
    return EINVAL;
  }
  void* start =
      mmap(nullptr, request.length, PROT_READ | (request.flags & kWritable ? PROT_WRITE : 0),
           MAP_SHARED, file, static_cast<off_t>(request.file_offset));
  if (start == MAP_FAILED) return errno;
  mappings_[request.address] = {{static_cast<std::byte*>(start), request.length}, request.flags};
  ++mapping_count;
  return 0;
}

// Whatever the range touches goes whole, so that no part of it stays in reach. The range may end
// with the address space, whose last byte is never mapped.
int GuestMemory::unmap(const Unmap& request) {
  const bool wraps = request.length != 0 && request.length - 1 > ~request.address;
  if (request.flags & ~Unmap::kAll || wraps) return EINVAL;
  const uint64_t start = request.flags ? 0 : request.address;
  const uint64_t end = request.flags ? UINT64_MAX : start + std::min(request.length, ~start);
  for (auto after = mappings_.lower_bound(end); after != mappings_.begin();) {
    const auto& [address, mapping] = *--after;
    if (address + mapping.bytes.size() <= start) break;
    munmap(mapping.bytes.data(), mapping.bytes.size());
    after = mappings_.erase(after);
    --mapping_count;
  }
  return 0;
}

std::span<std::byte> GuestMemory::find(uint64_t address, uint32_t right) const {
  auto after = mappings_.upper_bound(address);
  if (after == mappings_.begin()) return {};
  const auto& [start, mapping] = *--after;
  if (address - start >= mapping.bytes.size() || !(mapping.flags & right)) return {};
  return mapping.bytes.subspan(address - start);
}

template <class Byte>
size_t GuestMemory::transfer(std::span<const Piece<Byte>> pieces) const {
  constexpr bool kIsWrite = std::is_const_v<Byte>;
  for (size_t done = 0; done < pieces.size(); ++done) {
    for (Piece<Byte> rest = pieces[done]; rest.size_bytes > 0;) {
      const std::span guest = find(rest.address, kIsWrite ? kWritable : kReadable);
      if (guest.empty()) return done;
      const size_t count = std::min(guest.size(), rest.size_bytes);
      if constexpr (kIsWrite) {
        // The guest runs meanwhile. Storing the last byte with release order keeps a piece of one
        // byte, on which it polls, from overtaking those before.
        std::memcpy(guest.data(), rest.data, count - 1);
        std::atomic_ref(guest[count - 1]).store(rest.data[count - 1], std::memory_order_release);
      } else {
        std::memcpy(rest.data, guest.data(), count);
      }
      rest.skip(count);
    }
  }
  return pieces.size();
}

size_t GuestMemory::read(std::span<const ReadPiece> pieces) {
  return transfer(pieces);
}

size_t GuestMemory::write(std::span<const WritePiece> pieces) {
  return transfer(pieces);
}

}  // namespace mana::sim::pci::vfio

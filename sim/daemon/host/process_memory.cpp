// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/host/process_memory.h"

#include <unistd.h>

#include <algorithm>
#include <type_traits>

namespace mana::sim::host {
namespace {

template <class Byte, class Call>
size_t transfer_each(int file, std::span<const Piece<Byte>> pieces, Call call) {
  const auto fails = [&](const Piece<Byte>& piece) {
    return call(file, piece.data, piece.size_bytes, static_cast<off_t>(piece.address)) !=
           static_cast<ssize_t>(piece.size_bytes);
  };
  return std::ranges::find_if(pieces, fails) - pieces.begin();
}

}  // namespace

size_t FileMemory::read(std::span<const ReadPiece> pieces) {
  return transfer_each(file_.get(), pieces, pread);
}

size_t FileMemory::write(std::span<const WritePiece> pieces) {
  return transfer_each(file_.get(), pieces, pwrite);
}

ProcessMemory::ProcessMemory(pid_t pid, uint64_t image_mark, Descriptor memory_file)
    : pid_(pid), image_mark_(image_mark), by_file_(std::move(memory_file)) {}

size_t ProcessMemory::read(std::span<const ReadPiece> pieces) {
  return transfer(pieces);
}

size_t ProcessMemory::write(std::span<const WritePiece> pieces) {
  return transfer(pieces);
}

template <class Byte>
size_t ProcessMemory::transfer(std::span<const Piece<Byte>> pieces) {
  if (has_exited_) return 0;
  size_t done = 0;
  while (is_pid_usable_ && done < pieces.size()) {
    const auto batch = pieces.subspan(done, std::min(pieces.size() - done, kMaxPieces - 1));
    const size_t count = transfer_by_pid(batch);
    done += count;
    if (is_pid_usable_ && count < batch.size()) return done;
  }

  // The file also serves a process in another user or pid namespace, or whose main thread ended.
  if constexpr (std::is_const_v<Byte>) {
    done += by_file_.write(pieces.subspan(done));
  } else {
    done += by_file_.read(pieces.subspan(done));
  }
  if (done < pieces.size()) {
    std::byte mark{};
    const ReadPiece probe{image_mark_, &mark, sizeof mark};
    has_exited_ = by_file_.read({&probe, 1}) == 0;
  }
  return done;
}

template <class Byte>
size_t ProcessMemory::transfer_by_pid(std::span<const Piece<Byte>> pieces) {
  std::byte mark{};
  local_.assign(1, {&mark, sizeof mark});
  remote_.assign(1, {reinterpret_cast<void*>(image_mark_), sizeof mark});
  for (const Piece<Byte>& piece : pieces) {
    local_.push_back({const_cast<std::byte*>(piece.data), piece.size_bytes});
    remote_.push_back({reinterpret_cast<void*>(piece.address), piece.size_bytes});
  }
  const auto call = std::is_const_v<Byte> ? process_vm_writev : process_vm_readv;
  const ssize_t result =
      call(pid_, local_.data(), local_.size(), remote_.data(), remote_.size(), 0);
  if (result <= 0) {
    is_pid_usable_ = false;
    return 0;
  }
  size_t count = 0;
  size_t left_bytes = result - sizeof mark;
  while (count < pieces.size() && pieces[count].size_bytes <= left_bytes) {
    left_bytes -= pieces[count++].size_bytes;
  }
  return count;
}

}  // namespace mana::sim::host

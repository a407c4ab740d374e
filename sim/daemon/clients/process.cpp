// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/clients/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "sim/daemon/host/memory_map.h"
#include "sim/protocol/files.h"

namespace mana::sim::host {

Process::Process(ProcessId id, Subject subject, Access access, const Files& files)
    : id_(id),
      subject_(subject),
      memory_(std::make_shared<ProcessMemory>(subject.pid, access.image_mark,
                                              std::move(access.memory_file))),
      maps_file_(std::move(access.maps_file)),
      files_(files) {}

bool Process::read(uint64_t address, std::span<std::byte> into) {
  const ReadPiece piece{address, into.data(), into.size()};
  return into.empty() || memory_->read({&piece, 1}) == 1;
}

bool Process::write(uint64_t address, std::span<const std::byte> from) {
  const WritePiece piece{address, from.data(), from.size()};
  return from.empty() || memory_->write({&piece, 1}) == 1;
}

bool Process::is_mapped(uint64_t address, uint64_t size_bytes, bool writable) {
  return host::is_mapped(maps_file_.get(), {address, size_bytes, writable});
}

std::optional<FileId> Process::file_of(int descriptor) {
  // /proc saves the round trip, unless the process is in another user or pid namespace.
  struct stat status {};
  const bool found = stat(fmt::format("/proc/{}/fd/{}", pid(), descriptor).c_str(), &status) == 0 &&
                     status.st_mode == kKernelFileMode;
  if (!found && (fstat(copy_of(descriptor), &status) != 0 || status.st_mode != kKernelFileMode)) {
    return std::nullopt;
  }
  const std::shared_ptr<OpenFile> file = files_.find(status.st_ino);
  return file ? std::optional(file->id()) : std::nullopt;
}

std::optional<DmaBuf> Process::import_dma_buf(int descriptor) {
  const int shown = copy_of(descriptor);
  const bool is_memfd = fcntl(shown, F_GET_SEALS) >= 0;
  struct stat status {};
  if (!is_memfd || fstat(shown, &status) != 0) return std::nullopt;
  Descriptor kept(fcntl(shown, F_DUPFD_CLOEXEC, 0));
  if (!kept) return std::nullopt;
  return DmaBuf{std::make_shared<FileMemory>(std::move(kept)),
                static_cast<uint64_t>(status.st_size)};
}

void Process::begin_attempt(int32_t shown_number, Descriptor shown) {
  if (shown_number != kNoDescriptor && shown_number == wanted_) {
    shown_[shown_number] = std::move(shown);
  }
  wanted_ = kNoDescriptor;
}

int Process::copy_of(int descriptor) {
  if (const auto found = shown_.find(descriptor); found != shown_.end()) return found->second.get();
  if (descriptor >= 0) wanted_ = descriptor;
  return kNoDescriptor;
}

}  // namespace mana::sim::host

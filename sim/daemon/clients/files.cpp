// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/clients/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <tuple>

#include "sim/protocol/files.h"

namespace mana::sim::host {
namespace {

// Through a read end that lasts only a moment: keeping one would hide the program's last close.
void take_token(int write_end) {
  const std::string path = fmt::format("/proc/self/fd/{}", write_end);
  const Descriptor read_end(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  char token = 0;
  std::ignore = read(read_end.get(), &token, sizeof token);  // the program may have been faster
}

}  // namespace

uint64_t mark_as_simulated(const Descriptor& descriptor) {
  struct stat status {};
  checked(fchmod(descriptor.get(), kMarkedPermissions), "cannot mark a descriptor");
  checked(fstat(descriptor.get(), &status), "cannot examine a descriptor");
  return status.st_ino;
}

Files::Files(EventLoop& loop, Fabric& fabric, Reports& reports)
    : loop_(loop), fabric_(fabric), reports_(reports) {
  fabric.outlets().set_readable = [this](FileId id, bool readable) { set_readable(id, readable); };
}

Files::~Files() {
  while (!pipes_.empty()) remove(pipes_.begin()->first);
}

Descriptor Files::add(FileId id, dev_t device_number, Subject opener) {
  auto file = std::make_shared<OpenFile>(fabric_.kernel(), id, device_number);
  DescriptorPair ends = make_pipe_to_program();
  const uint64_t inode = mark_as_simulated(ends.program_end);
  Pipe& pipe = pipes_[inode];
  pipe.file = std::move(file);
  pipe.write_end = std::move(ends.daemon_end);
  pipe.watch.emplace(
      loop_, pipe.write_end.get(),
      EventLoop::Handlers{.on_hangup = [this, inode, opener] { on_last_close(inode, opener); }});
  write_ends_[id] = pipe.write_end.get();
  correct_token(id);
  return std::move(ends.program_end);
}

std::shared_ptr<OpenFile> Files::find(uint64_t inode) const {
  const auto found = pipes_.find(inode);
  return found == pipes_.end() ? nullptr : found->second.file;
}

void Files::correct_token(FileId id) {
  const auto found = write_ends_.find(id);
  int tokens = 0;
  if (found == write_ends_.end() || ioctl(found->second, FIONREAD, &tokens) != 0) return;
  const bool is_readable = readable_.contains(id);
  if (is_readable && tokens == 0) {
    std::ignore = write(found->second, &kReadableToken, 1);  // fails only if nobody can read it
  } else if (!is_readable && tokens > 0) {
    take_token(found->second);
  }
}

void Files::set_readable(FileId id, bool readable) {
  if (readable) {
    readable_.insert(id);
  } else {
    readable_.erase(id);
  }
  correct_token(id);
}

// Every provider maps its doorbell page at once. If the call goes to Linux instead, the pipe
// refuses it and the provider closes the device, which is all that can be seen from here.
void Files::on_last_close(uint64_t inode, Subject opener) {
  if (fabric_.kernel().awaits_mmap(pipes_.at(inode).file->id())) {
    reports_.note(opener,
                  "the device was closed before its doorbell page was mapped. If it failed to open "
                  "with ENODEV, the program's mmap() bypasses LD_PRELOAD");
  }
  remove(inode);
}

void Files::remove(uint64_t inode) {
  const FileId id = pipes_.at(inode).file->id();
  write_ends_.erase(id);
  pipes_.erase(inode);
  readable_.erase(id);
}

}  // namespace mana::sim::host

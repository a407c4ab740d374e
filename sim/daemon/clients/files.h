// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <sys/types.h>

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "sim/daemon/fabric/fabric.h"
#include "sim/daemon/fabric/reports.h"
#include "sim/daemon/host/event_loop.h"

namespace mana::sim::host {

// One of the kernel model's files. As in Linux, it stays open while a descriptor or a mapping
// refers to it.
class OpenFile {
 public:
  OpenFile(Kernel& kernel, FileId id, dev_t device_number)
      : kernel_(kernel), id_(id), device_number_(device_number) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { kernel_.close(id_); }

  FileId id() const { return id_; }
  dev_t device_number() const { return device_number_; }  // 0 for an event file

 private:
  Kernel& kernel_;
  FileId id_;
  dev_t device_number_;
};

// The pipes that stand for those files in programs, as sim/protocol/files.h describes them.
class Files {
 public:
  Files(EventLoop& loop, Fabric& fabric, Reports& reports);
  ~Files();

  // Returns the program's end. If it throws, the file has been closed.
  Descriptor add(FileId id, dev_t device_number, Subject opener);
  // By the inode number of its pipe; null if there is none.
  std::shared_ptr<OpenFile> find(uint64_t inode) const;
  // A program takes the token before it reads, so it may have to be put back afterwards.
  void correct_token(FileId id);

 private:
  struct Pipe {
    std::shared_ptr<OpenFile> file;
    Descriptor write_end;
    std::optional<EventLoop::Watch> watch;
  };

  void set_readable(FileId id, bool readable);
  void on_last_close(uint64_t inode, Subject opener);
  void remove(uint64_t inode);

  EventLoop& loop_;
  Fabric& fabric_;
  Reports& reports_;
  std::unordered_set<FileId> readable_;
  std::unordered_map<FileId, int> write_ends_;
  std::unordered_map<uint64_t, Pipe> pipes_;
};

// Gives a pipe or socket the permissions that tell programs it is ours. Returns its inode number.
uint64_t mark_as_simulated(const Descriptor& descriptor);

}  // namespace mana::sim::host

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Open files, and the table that names them to the host.
#pragma once

#include <cerrno>
#include <map>
#include <memory>

#include "sim/kernel/core/call.h"

namespace mana::sim::kernel {

// By default each operation fails as Linux fails it for a file that lacks it.
class File {
 public:
  explicit File(FileId id) : id_(id) {}
  virtual ~File() = default;
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  FileId id() const { return id_; }

  virtual void ioctl(Call& /*call*/, uint64_t /*request*/, uint64_t /*argument*/) {
    refuse(ENOTTY, "this file has no ioctl");
  }
  virtual void write(Call& /*call*/, UserRange /*data*/) {
    refuse(EINVAL, "this file cannot be written");
  }
  virtual ReadResult read(std::span<std::byte> /*into*/) { return {EINVAL}; }
  virtual MmapResult mmap(uint64_t /*offset*/, uint64_t /*size_bytes*/, bool /*shared*/) {
    return {.error = ENODEV, .reason = "the descriptor is not a uverbs device's"};
  }
  // Closing is these two in turn, after which objects may still refer to the file.
  virtual void silence() {}  // the host hears no more about it
  virtual void release() {}

 private:
  FileId id_;
};

class FileTable {
 public:
  template <class T, class... Args>
  std::shared_ptr<T> open(Args&&... arguments) {
    const FileId id{++last_id_};
    auto file = std::make_shared<T>(id, std::forward<Args>(arguments)...);
    files_.emplace(id, file);
    return file;
  }

  // Null if there is no such file, or if it is of another kind.
  template <class T = File>
  std::shared_ptr<T> find(std::optional<FileId> id) const {
    const auto found = id ? files_.find(*id) : files_.end();
    return found == files_.end() ? nullptr : std::dynamic_pointer_cast<T>(found->second);
  }

  template <class T, class Visit>
  void for_each(Visit visit) const {
    for (const auto& [id, file] : files_) {
      if (auto* wanted = dynamic_cast<T*>(file.get())) visit(*wanted);
    }
  }

  void close(FileId id) {
    if (const auto node = files_.extract(id)) {
      node.mapped()->silence();
      node.mapped()->release();
    }
  }

  // Calls nothing in the host, which may be half destroyed by now.
  void close_all() {
    for (const auto& [id, file] : files_) file->silence();
    while (!files_.empty()) close(files_.begin()->first);
  }

 private:
  std::map<FileId, std::shared_ptr<File>> files_;
  uint64_t last_id_ = 0;
};

}  // namespace mana::sim::kernel

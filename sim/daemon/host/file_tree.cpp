// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/host/file_tree.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "sim/protocol/descriptor.h"
#include "sim/protocol/fabric.h"

namespace mana::sim::host {

FileTree::FileTree(std::string root, const Kernel& kernel)
    : root_(std::move(root)), kernel_(kernel) {
  std::error_code no_bus;
  for (const auto& device : std::filesystem::directory_iterator(kPciListing, no_bus)) {
    std::error_code unplugged;
    const std::filesystem::path target = canonical(device.path(), unplugged);
    if (!unplugged) host_pci_devices_[device.path()] = {true, target};
  }
}

void FileTree::refresh() {
  const Entries wanted = wanted_entries();
  std::erase_if(written_, [&](const auto& old) {
    const bool is_gone = !wanted.contains(old.first);
    if (is_gone) erase(old.first);
    return is_gone;
  });
  for (const auto& [path, entry] : wanted) {
    const auto old = written_.find(path);
    if (old != written_.end() && old->second == entry) continue;
    put(path, entry);
    written_.insert_or_assign(path, entry);
  }
}

FileTree::Entries FileTree::wanted_entries() const {
  // The program's own reads must fail, those inside libc too. A namespace file's do, with EINVAL.
  const Entry unreadable{true, "/proc/self/ns/mnt"};
  Entries entries = host_pci_devices_;
  for (SysfsEntry& entry : kernel_.sysfs()) {
    entries["/sys/" + entry.path] =
        entry.kind == SysfsEntry::Kind::kUnreadable
            ? unreadable
            : Entry{entry.kind == SysfsEntry::Kind::kLink, std::move(entry.content)};
  }
  for (const DeviceNode& node : kernel_.device_nodes()) {
    entries[std::string(kDeviceDirectory) + '/' + node.name] = {};
  }
  return entries;
}

// Made elsewhere and renamed, so that a reader never sees half a file.
void FileTree::put(const std::string& path, const Entry& entry) const {
  const std::filesystem::path target = root_ + path;
  const std::filesystem::path draft = root_ + ".new";
  create_directories(target.parent_path());
  unlink(draft.c_str());
  if (entry.is_link) {
    create_symlink(entry.content, draft);
  } else {
    const mode_t mode = path.starts_with(kDeviceDirectory) ? 0666 : 0444;
    const std::string failure = "cannot write " + draft.string();
    const Descriptor file(
        checked(open(draft.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, mode), failure));
    checked(write(file.get(), entry.content.data(), entry.content.size()), failure);
  }
  rename(draft, target);
}

// With the directories that this leaves empty.
void FileTree::erase(const std::string& path) const {
  std::filesystem::path target = root_ + path;
  std::error_code not_empty;
  while (target != root_ && remove(target, not_empty)) target = target.parent_path();
}

}  // namespace mana::sim::host

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/host/fabric_directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <ftw.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "sim/protocol/fabric.h"
#include "sim/protocol/socket.h"

namespace mana::sim::host {
namespace {

constexpr char kBaseVariable[] = "MANA_SIM_TMPDIR";

// The user's id outside the user namespace: inside `unshare -r` everybody is 0.
uint64_t outer_user_id() {
  const uint64_t own = geteuid();
  std::ifstream map("/proc/self/uid_map");
  for (uint64_t inner = 0, outer = 0, count = 0; map >> inner >> outer >> count;) {
    if (own - inner < count) return outer + (own - inner);
  }
  return own;
}

sockaddr_un address_in(const std::string& directory, const char* socket_name) {
  sockaddr_un address{};
  if (!make_socket_address(directory.c_str(), socket_name, address)) {
    throw std::runtime_error(
        fmt::format("the path {} is too long for a socket; shorten the fabric's name or {}",
                    directory, kBaseVariable));
  }
  return address;
}

Descriptor unix_socket(int type) {
  return Descriptor(checked(socket(AF_UNIX, type | SOCK_CLOEXEC, 0), "cannot create a socket"));
}

}  // namespace

FabricDirectory FabricDirectory::of_fabric(std::string_view name) {
  // Not TMPDIR or XDG_RUNTIME_DIR, which differ between one user's sessions.
  const char* chosen = getenv(kBaseVariable);
  const char* base = chosen && *chosen ? chosen : "/tmp";
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::canonical(base, error);
  if (error) throw std::system_error(error, fmt::format("cannot keep a fabric in {}", base));
  return FabricDirectory(resolved / fmt::format("mana-sim-{}-{}", outer_user_id(), name));
}

std::vector<std::string> FabricDirectory::running_fabrics() {
  const std::string prefix = of_fabric("").path();
  std::vector<std::string> names;
  std::error_code unlistable;
  for (const auto& entry : std::filesystem::directory_iterator(
           std::filesystem::path(prefix).parent_path(), unlistable)) {
    const std::string path = entry.path();
    if (!path.starts_with(prefix)) continue;
    try {
      if (FabricDirectory(path).connect()) names.push_back(path.substr(prefix.size()));
    } catch (const std::runtime_error&) {  // not private, so no fabric of this user's
    }
  }
  std::ranges::sort(names);
  return names;
}

Descriptor FabricDirectory::connect() const {
  const sockaddr_un address = address_in(path_, kControlSocket);
  if (!open_if_present()) return {};
  Descriptor socket = unix_socket(SOCK_STREAM);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return socket;
  }
  if (errno == ENOENT || errno == ECONNREFUSED) return {};
  throw_errno(fmt::format("cannot connect to {}", address.sun_path));
}

Descriptor FabricDirectory::claim() const {
  if (mkdir(path_.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw_errno("cannot create " + path_);
  Descriptor lock = lock_if_free();
  if (lock) {
    for (const auto& leftover : std::filesystem::directory_iterator(path_)) remove_all(leftover);
  }
  return lock;
}

Descriptor FabricDirectory::listen(const char* socket_name, int type) const {
  const sockaddr_un address = address_in(path_, socket_name);
  const std::string failure = fmt::format("cannot listen on {}", address.sun_path);
  Descriptor socket = unix_socket(type | SOCK_NONBLOCK);
  checked(bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), failure);
  checked(::listen(socket.get(), SOMAXCONN), failure);
  return socket;
}

void FabricDirectory::remove() const {
  // std::filesystem::remove_all() would need a descriptor for each level, and they may be scarce.
  const auto remove_entry = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  nftw(path_.c_str(), remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

void FabricDirectory::remove_if_abandoned() const {
  if (const Descriptor lock = lock_if_free()) remove();
}

Descriptor FabricDirectory::open_if_present() const {
  Descriptor directory(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!directory && errno == ENOENT) return {};
  struct stat status {};
  if (!directory || fstat(directory.get(), &status) != 0) throw_errno("cannot open " + path_);
  if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO))) {
    throw std::runtime_error(
        fmt::format("{} is not private to this user; remove it, or choose another fabric or {}",
                    path_, kBaseVariable));
  }
  return directory;
}

Descriptor FabricDirectory::lock_if_free() const {
  Descriptor directory = open_if_present();
  if (!directory || flock(directory.get(), LOCK_EX | LOCK_NB) != 0) return {};
  // A daemon removes the directory before it lets go of the lock.
  struct stat locked {};
  struct stat current {};
  const bool is_current = fstat(directory.get(), &locked) == 0 &&
                          lstat(path_.c_str(), &current) == 0 && locked.st_ino == current.st_ino;
  return is_current ? std::move(directory) : Descriptor();
}

}  // namespace mana::sim::host

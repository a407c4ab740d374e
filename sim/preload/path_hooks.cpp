// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Calls that take a path, for /dev/infiniband and the device's part of /sys.

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "sim/preload/connection.h"
#include "sim/preload/descriptors.h"
#include "sim/preload/hook.h"
#include "sim/preload/path.h"
#include "sim/preload/provider_check.h"
#include "sim/protocol/files.h"

namespace mana::sim::host {
namespace {

constexpr mode_t kDeviceMode = S_IFCHR | DEFFILEMODE;

using EntryFilter = int (*)(const dirent*);
using EntryOrder = int (*)(const dirent**, const dirent**);

mode_t creation_mode(int flags, va_list arguments) {
  const bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
  return creates ? va_arg(arguments, mode_t) : 0;
}

int open_device(const Path& path, int flags) {
  if (is_wrong_provider_loaded()) return fail_with(ENODEV);
  Request request{.call = Call::kOpen};
  snprintf(request.name.data(), request.name.size(), "%s", path.node_name());
  const Answer answer = call_daemon(request);
  if (answer.error) return fail_with(answer.error);
  apply_open_flags(answer.descriptor, flags & O_CLOEXEC, flags & O_NONBLOCK);
  return answer.descriptor;
}

dev_t open_device_number(mode_t mode, uint64_t inode) {
  return mode == kKernelFileMode ? call_daemon({.call = Call::kStat, .file = inode}).value : 0;
}

// Shows a device node, or a descriptor for one, as a character device.
int finish_stat(int result, struct stat* status, dev_t node_number) {
  if (result != 0) return result;
  if (const dev_t number =
          node_number ? node_number : open_device_number(status->st_mode, status->st_ino)) {
    status->st_mode = kDeviceMode;
    status->st_rdev = number;
  }
  return 0;
}

}  // namespace

MANA_HOOK(int, open, (const char* name, int flags, ...)) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = creation_mode(flags, arguments);
  va_end(arguments);
  const Path path(name);
  return path.device_number() ? open_device(path, flags) : next_open(path.c_str(), flags, mode);
}
MANA_ALIAS(open64, open);

MANA_HOOK(int, openat, (int directory, const char* name, int flags, ...)) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = creation_mode(flags, arguments);
  va_end(arguments);
  const Path path(name);
  return path.device_number() ? open_device(path, flags)
                              : next_openat(directory, path.c_str(), flags, mode);
}
MANA_ALIAS(openat64, openat);

MANA_HOOK(FILE*, fopen, (const char* name, const char* mode)) {
  return next_fopen(Path(name).c_str(), mode);
}
MANA_ALIAS(fopen64, fopen);

MANA_HOOK(DIR*, opendir, (const char* name)) {
  return next_opendir(Path(name).c_str());
}

MANA_HOOK(int, scandir, (const char* name, dirent*** list, EntryFilter filter, EntryOrder order)) {
  return next_scandir(Path(name).c_str(), list, filter, order);
}
MANA_ALIAS(scandir64, scandir);

MANA_HOOK(int, chdir, (const char* name)) {
  return next_chdir(Path(name).c_str());
}

MANA_HOOK(int, access, (const char* name, int mode)) {
  return next_access(Path(name).c_str(), mode);
}

MANA_HOOK(int, euidaccess, (const char* name, int mode)) {
  return next_euidaccess(Path(name).c_str(), mode);
}
MANA_ALIAS(eaccess, euidaccess);

MANA_HOOK(int, faccessat, (int directory, const char* name, int mode, int flags)) {
  return next_faccessat(directory, Path(name).c_str(), mode, flags);
}

MANA_HOOK(ssize_t, getxattr, (const char* name, const char* key, void* value, size_t room)) {
  return next_getxattr(Path(name).c_str(), key, value, room);
}

MANA_HOOK(ssize_t, lgetxattr, (const char* name, const char* key, void* value, size_t room)) {
  return next_lgetxattr(Path(name).c_str(), key, value, room);
}

MANA_HOOK(ssize_t, readlink, (const char* name, char* target, size_t room)) {
  return next_readlink(Path(name).c_str(), target, room);
}

MANA_HOOK(ssize_t, readlinkat, (int directory, const char* name, char* target, size_t room)) {
  return next_readlinkat(directory, Path(name).c_str(), target, room);
}

MANA_HOOK(char*, realpath, (const char* name, char* resolved)) {
  // dlsym() may find libc's oldest realpath(), which cannot allocate its result.
  std::array<char, PATH_MAX> own;
  char* result = next_realpath(Path(name).c_str(), resolved ? resolved : own.data());
  if (!result) return nullptr;
  hide_redirection(result);
  return resolved ? resolved : strdup(result);
}

MANA_HOOK(int, stat, (const char* name, struct stat* status)) {
  const Path path(name);
  return finish_stat(next_stat(path.c_str(), status), status, path.device_number());
}
MANA_ALIAS(stat64, stat);

MANA_HOOK(int, lstat, (const char* name, struct stat* status)) {
  const Path path(name);
  return finish_stat(next_lstat(path.c_str(), status), status, path.device_number());
}
MANA_ALIAS(lstat64, lstat);

MANA_HOOK(int, fstatat, (int directory, const char* name, struct stat* status, int flags)) {
  const Path path(name);
  return finish_stat(next_fstatat(directory, path.c_str(), status, flags), status,
                     path.device_number());
}
MANA_ALIAS(fstatat64, fstatat);

MANA_HOOK(int, fstat, (int descriptor, struct stat* status)) {
  return finish_stat(next_fstat(descriptor, status), status, 0);
}
MANA_ALIAS(fstat64, fstat);

MANA_HOOK(int, statx,
          (int directory, const char* name, int flags, unsigned mask, struct statx* status)) {
  const Path path(name);
  if (next_statx(directory, path.c_str(), flags, mask, status) != 0) return -1;
  if (const dev_t number = path.device_number()
                               ? path.device_number()
                               : open_device_number(status->stx_mode, status->stx_ino)) {
    status->stx_mode = kDeviceMode;
    status->stx_rdev_major = major(number);
    status->stx_rdev_minor = minor(number);
  }
  return 0;
}

// The names that programs built for a glibc before 2.33 call.

MANA_EXPORT(int, __xstat, (int /*version*/, const char* name, struct stat* status)) {
  return hook_stat(name, status);
}
MANA_ALIAS(__xstat64, __xstat);

MANA_EXPORT(int, __lxstat, (int /*version*/, const char* name, struct stat* status)) {
  return hook_lstat(name, status);
}
MANA_ALIAS(__lxstat64, __lxstat);

MANA_EXPORT(int, __fxstat, (int /*version*/, int descriptor, struct stat* status)) {
  return hook_fstat(descriptor, status);
}
MANA_ALIAS(__fxstat64, __fxstat);

MANA_EXPORT(int, __fxstatat,
            (int /*version*/, int directory, const char* name, struct stat* status, int flags)) {
  return hook_fstatat(directory, name, status, flags);
}
MANA_ALIAS(__fxstatat64, __fxstatat);

// The names that programs built with _FORTIFY_SOURCE call.

MANA_HOOK(int, __open_2, (const char* name, int flags)) {
  const Path path(name);
  return path.device_number() ? open_device(path, flags) : next___open_2(path.c_str(), flags);
}
MANA_ALIAS(__open64_2, __open_2);

MANA_HOOK(int, __openat_2, (int directory, const char* name, int flags)) {
  const Path path(name);
  return path.device_number() ? open_device(path, flags)
                              : next___openat_2(directory, path.c_str(), flags);
}
MANA_ALIAS(__openat64_2, __openat_2);

MANA_HOOK(ssize_t, __readlink_chk, (const char* name, char* target, size_t size, size_t room)) {
  return next___readlink_chk(Path(name).c_str(), target, size, room);
}

MANA_HOOK(ssize_t, __readlinkat_chk,
          (int directory, const char* name, char* target, size_t size, size_t room)) {
  return next___readlinkat_chk(directory, Path(name).c_str(), target, size, room);
}

MANA_HOOK(char*, __realpath_chk, (const char* name, char* resolved, size_t room)) {
  return room < PATH_MAX ? next___realpath_chk(name, resolved, room)
                         : hook_realpath(name, resolved);
}

}  // namespace mana::sim::host

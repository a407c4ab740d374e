// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How the simulated kernel's files look to Linux.
//
// A program holds the read end of a pipe whose write end is the daemon's, so poll, epoll,
// O_NONBLOCK, dup, fork and descriptor passing need no emulation, and the daemon sees the last
// close. The pipe holds one token exactly while the file is readable. Netlink sockets are Unix
// sockets. Both kinds are marked by their permission bits, so no process keeps a table of them.
#pragma once

#include <sys/stat.h>

#include <cstdint>

namespace mana::sim::host {

inline constexpr char kReadableToken = '\xa5';

inline constexpr mode_t kMarkedPermissions = S_ISVTX | S_IRUSR | S_IWUSR | S_IXGRP;
inline constexpr mode_t kKernelFileMode = S_IFIFO | kMarkedPermissions;
inline constexpr mode_t kNetlinkSocketMode = S_IFSOCK | kMarkedPermissions;

// The first word of a doorbell page. Programs cannot read it, but a debugger can, and so tells
// doorbells from faults.
inline constexpr uint64_t kDoorbellPageMark = 0x6d61'6e61'2d73'696d;  // "mana-sim"

}  // namespace mana::sim::host

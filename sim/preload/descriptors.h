// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Operations on descriptors that bypass every hook and keep errno.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace mana::sim::host {

// The descriptor's inode number, if it is open and has this type and these permissions.
std::optional<uint64_t> inode_with_mode(int descriptor, mode_t mode);

void close_quietly(int descriptor);

// A copy for the library's own use, or -1.
int duplicate_privately(int descriptor);

// Renumbers one of the library's own descriptors, out of the way of the low numbers that programs
// expect open() to return, or take over by dup2().
int move_out_of_the_way(int descriptor);

// Gives a descriptor from the daemon the flags that open() or socket() was asked for.
void apply_open_flags(int descriptor, bool close_on_exec, bool nonblocking);

}  // namespace mana::sim::host

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Preloaded, this turns the installed libibverbs into a fork. Its operation table has a new slot at
// the index that the variable ADDED_SLOT gives.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

enum { SLOTS = 255 };

void verbs_set_ops(void* context, const void** table) {
  void (*installed)(void*, const void**) = dlsym(RTLD_NEXT, "verbs_set_ops");
  // The library's own defaults, and any provider but libmana, have the installed table.
  Dl_info owner;
  if (dladdr(table, &owner)) {
    installed(context, table);
    return;
  }
  const size_t added = strtoul(getenv("ADDED_SLOT"), NULL, 10);
  const void* translated[SLOTS];
  for (size_t slot = 0; slot < SLOTS; ++slot) translated[slot] = table[slot + (slot >= added)];
  installed(context, translated);
}

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <dlfcn.h>

#include "providers/mana/kernel/symbols.h"

namespace mana::kernel {

// A process may hold a second libibverbs under another soname. Every symbol must come from the same
// one, and that is the one to which the loader binds providers.
const char* libibverbs_path() {
  Dl_info library{};
  const bool found = dladdr(dlsym(RTLD_DEFAULT, "verbs_set_ops"), &library) != 0;
  return found ? library.dli_fname : "libibverbs.so.1";
}

void* find_symbol(const char* name) {
  static constinit void* library = nullptr;
  if (!library) library = dlopen(libibverbs_path(), RTLD_LAZY | RTLD_NOLOAD);
  void* address = library ? dlsym(library, name) : nullptr;
  if (!address) dlerror();  // the application must not find our error there
  return address;
}

}  // namespace mana::kernel

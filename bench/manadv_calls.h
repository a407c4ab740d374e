// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The benchmark links no provider, so it finds direct verbs in the one that the rig loaded.
#pragma once

#include <dlfcn.h>
#include <infiniband/manadv.h>

#include <stdexcept>
#include <string>

namespace mana::bench {

inline void* provider_symbol(const char* name) {
  void* symbol = dlsym(RTLD_DEFAULT, name);
  if (!symbol) throw std::runtime_error(std::string("the provider has no ") + name);
  return symbol;
}

}  // namespace mana::bench

#define MANADV_CALL(name) reinterpret_cast<decltype(&(name))>(mana::bench::provider_symbol(#name))

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <cstring>

#include "providers/mana/kernel/driver.h"
#include "providers/mana/kernel/symbols.h"

// MANA_REGISTER_DRIVER is the name of libibverbs.a's function, with its private ABI number.
#define MANA_SYMBOLS(F)                  \
  MANA_LIBIBVERBS_FUNCTIONS(F)           \
  F(MANA_REGISTER_DRIVER, _)             \
  F(verbs_allow_disassociate_destroy, _) \
  F(ibv_close_device, _)                 \
  F(ibv_qp_to_qp_ex, _)                  \
  F(ibv_query_port, _)                   \
  F(ibv_reg_dmabuf_mr, _)
#define MANA_QUOTE(name) #name

namespace mana::kernel {

#define MANA_DECLARE(name, signature) extern char linked_##name asm(MANA_QUOTE(name));
MANA_SYMBOLS(MANA_DECLARE)
[[gnu::weak]] extern char linked_log asm("__verbs_log");

void* find_symbol(const char* name) {
  struct Symbol {
    const char* name;
    void* address;
  };
#define MANA_ENTRY(name, signature) {MANA_QUOTE(name), &linked_##name},
  static constinit const Symbol kSymbols[] = {MANA_SYMBOLS(MANA_ENTRY){"__verbs_log", &linked_log}};
  for (const Symbol& symbol : kSymbols) {
    if (std::strcmp(symbol.name, name) == 0) return symbol.address;
  }
  return nullptr;
}

const char* libibverbs_path() {
  return "libibverbs.a";
}

}  // namespace mana::kernel

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/memory/window.h"

#include "providers/mana/kernel/commands.h"
#include "providers/mana/verbs/memory/pd.h"

namespace mana {
namespace {

struct Window : ibv_mw {
  explicit Window(ibv_pd* owner) : ibv_mw{}, domain(&Pd::of(owner)) {}

  Use<Pd> domain;
};

}  // namespace

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  const auto open = [&](Window& window) {
    return checked(pd->context, kernel::alloc_mw(*pd, type, window), "allocate a memory window");
  };
  return create<Window>(pd->context, open, pd);
}

int dealloc_mw(ibv_mw* mw) {
  return dispose_unless(checked(mw->context, ibv_cmd_dealloc_mw(mw), "free the memory window"),
                        static_cast<Window&>(*mw));
}

}  // namespace mana

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One signaled WRITE and its poll, with the posting in one thread and the polling in another.
#pragma once

#include <cstdint>

#include "bench/stage.h"

namespace mana::bench {

void post_and_poll_in_two_threads(Stage& stage, uint32_t operations);

// The provider's cache lines that both posting and polling write, the rollback area's aside.
uint32_t lines_written_by_both_sides(Stage& stage);

}  // namespace mana::bench

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What QPs cost apart from their data path.
#pragma once

#include <cstdint>

#include "bench/stage.h"

namespace mana::bench {

struct QpMemory {
  double bytes;  // of the heap and of mappings, touched or not
  double read_ring_bytes;
  double staging_bytes;
};

QpMemory memory_per_qp(Shape shape);

// The kernel and adapter models' share is included.
struct LifeMilliseconds {
  double create;  // and connect, and post a send and a receive
  double flush;   // move to ERR, and poll both requests
  double destroy;
};

LifeMilliseconds life_of_qps(uint32_t count);

}  // namespace mana::bench

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Doorbells: 64-bit stores to a context's write-combining page.
#pragma once

#include <cstdint>

#include "gdma/field.h"
#include "gdma/serial.h"

namespace mana::gdma::doorbell {

inline constexpr uint32_t kPageBytes = 4096;

// Byte offsets in the page.
inline constexpr uint32_t kSendQueue = 0x000;
inline constexpr uint32_t kRecvQueue = 0x400;
inline constexpr uint32_t kPsnArm = 0x408;
inline constexpr uint32_t kCompletionQueue = 0x800;

// The low word.
using QueueId = Field<0, 24>;
using WqeCount = Field<24, 8>;
inline constexpr uint32_t kMaxWqeCount = 255;

// The high word of a completion queue's doorbell.
using CqIndex = Field<0, 31>;  // modulo eight times the ring's entries
using CqArm = Flag<31>;

// `head_bytes` is free-running, not reduced to the ring's size.
constexpr uint64_t work_queue(uint32_t id, uint32_t head_bytes, uint32_t new_wqes = 0) {
  return word_pair(id | WqeCount::put(new_wqes), head_bytes);
}

constexpr uint64_t armed_psn(Psn psn) {
  return uint64_t{psn.top_bits()} << 24;
}

// Asks for one progress CQE once everything up to `psn` has finished.
constexpr uint64_t psn_arm(uint32_t requester_rq_id, Psn psn) {
  return word_pair(requester_rq_id | WqeCount::put(1), 0) | armed_psn(psn);
}

constexpr uint64_t completion_queue(uint32_t id, uint32_t index, bool arm) {
  return word_pair(id, CqIndex::put(index) | CqArm::put(arm));
}

static_assert(work_queue(0x208, 0x1080, 1) == 0x0000'1080'0100'0208);
static_assert(psn_arm(0x209, Psn(0xff'fffe)) == 0x00ff'fffe'0100'0209);
static_assert(completion_queue(0x31, 0x42, true) == 0x8000'0042'0000'0031);

}  // namespace mana::gdma::doorbell

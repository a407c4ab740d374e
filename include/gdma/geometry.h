// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Queue ids, and the sizes of rings and work queue entries (WQEs).
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace mana::gdma {

// Ring positions count units of 32 bytes modulo 2^27, which makes a position in bytes a
// free-running 32-bit number.
inline constexpr uint32_t kUnitBytes = 32;
inline constexpr uint32_t kSgeBytes = 16;
inline constexpr uint32_t kMinRingBytes = 4096;
inline constexpr uint32_t kMaxSendWqeBytes = 512;
inline constexpr uint32_t kMaxRecvWqeBytes = 256;
inline constexpr uint32_t kMmqWqeBytes = 64;

// Where a WQE's SGEs start, after its header and its request descriptor (OOB).
inline constexpr uint32_t kSmallOobEnd = 16;  // receives
inline constexpr uint32_t kLargeOobEnd = 32;  // legacy sends
inline constexpr uint32_t kLongOobEnd = 48;   // legacy WRITE with immediate; the extended format

inline constexpr uint32_t kMaxRecvSges = (kMaxRecvWqeBytes - kSmallOobEnd) / kSgeBytes;
inline constexpr uint32_t kMaxEthernetSges = 30;
inline constexpr uint32_t kMaxLongOobSges = (kMaxSendWqeBytes - kLongOobEnd) / kSgeBytes;

// An empty list still takes one slot.
constexpr uint32_t wqe_bytes(uint32_t oob_end, uint32_t sges) {
  return (oob_end + kSgeBytes * std::max(sges, 1u) + kUnitBytes - 1) & ~(kUnitBytes - 1);
}

// The size of every send WQE of an extended QP. The kernel derives the same number from the QP's
// SGE count and does not report it.
constexpr uint32_t fixed_wqe_bytes(uint32_t max_sges) {
  return std::bit_ceil(wqe_bytes(kLongOobEnd, max_sges));
}

constexpr uint64_t ring_bytes(uint64_t content_bytes) {
  return std::max<uint64_t>(kMinRingBytes, std::bit_ceil(content_bytes));
}

// Send and receive queues have separate 24-bit id spaces. Within a space, the queues of one QP
// differ only in the low two bits. The QP number is the id of its responder RQ.
inline constexpr uint32_t kQueueRoleMask = 3;
enum SqRole : uint32_t { kRequesterSq = 0, kResponderSq = 1, kMemoryManagementSq = 2 };
enum RqRole : uint32_t { kResponderRq = 0, kRequesterRq = 1 };

// Follows the send ring of a legacy RC QP. Variable-size WQEs can only be walked forward, so this
// tells the adapter where to start looking when it has to resend.
struct RollbackArea {
  static constexpr uint32_t kSignature = 0x4b42'4c52;  // "RLBK"

  uint32_t signature;
  uint32_t size_bytes;
  uint32_t left_units;   // just past the last retired WQE
  uint32_t right_units;  // the start of the newest WQE
};
static_assert(sizeof(RollbackArea) == 16);

}  // namespace mana::gdma

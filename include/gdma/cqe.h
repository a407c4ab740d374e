// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Completion queue entries (CQEs).
#pragma once

#include <cstddef>
#include <cstdint>

#include "gdma/field.h"

namespace mana::gdma {

// Received messages are numbered by the queue's kind, so 1 and 2 need the trailer's IsSq to be
// read.
enum class CqeType : uint8_t {
  kNop = 0,
  kDatagram = 1,  // from an SQ: a UC or UD request was sent; from an RQ: a UD message arrived
  kDatagramImm = 2,
  kSend = 3,
  kSendImm = 4,
  kSendInv = 5,
  kWriteImm = 6,
  kPsnProgress = 7,  // ARMED_CMPL
  kFsnProgress = 8,  // LWR
  kError = 34,
};

struct Cqe {
  uint32_t header;
  uint32_t detail;           // a receive's length; else see cqe_progress and cqe_sent
  uint32_t serial;           // see cqe_serial
  uint32_t operand;          // a receive's immediate or invalidated key
  uint32_t wqe_start_bytes;  // the free-running position of the receive WQE
  uint32_t reserved[10];
  uint32_t trailer;  // written last
};
inline constexpr uint32_t kCqeBytes = 64;
static_assert(sizeof(Cqe) == kCqeBytes && offsetof(Cqe, trailer) == 60);

namespace cqe_header {
using Type = Field<0, 8, CqeType>;
using VendorError = Field<8, 10>;
}  // namespace cqe_header

// `detail` of kPsnProgress and kError.
namespace cqe_progress {
using Msn = Field<0, 24>;
using Syndrome = Field<24, 8>;  // as in InfiniBand
inline constexpr uint32_t kAckSyndrome = 0x1f;
constexpr bool is_ack(uint32_t detail) {
  return Syndrome::get(detail) < 0x20;
}
}  // namespace cqe_progress

// `detail` of kDatagram from an SQ.
namespace cqe_sent {
using SgeOffset = Field<0, 5>;
using WqeStartUnits = Field<5, 27>;
}  // namespace cqe_sent

namespace cqe_serial {
using Value = Field<0, 24>;  // a PSN; an FSN from the MMQ; the source QP of a UD message
using Opcode = Field<24, 8>;
}  // namespace cqe_serial

namespace cqe_trailer {
using QueueId = Field<0, 24>;
using IsSq = Flag<24>;
using Owner = Field<29, 3>;  // the producer's lap; the first is 1
}  // namespace cqe_trailer

inline constexpr uint32_t kOwnerLaps = 8;

}  // namespace mana::gdma

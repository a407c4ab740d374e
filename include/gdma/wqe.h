// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Work queue entries: an 8-byte header, a request descriptor (OOB), then 16-byte SGE slots.
// Each namespace below is one 32-bit word; kOffset is its byte offset from the start of the WQE.
#pragma once

#include <cstdint>

#include "gdma/field.h"
#include "gdma/geometry.h"

namespace mana::gdma {

// The last two are the kernel's values. rdma-core's unused enum has them as 11 and 10.
enum class WqeType : uint8_t {
  kUdSend = 0,
  kUdSendImm = 1,
  kSend = 2,
  kSendImm = 3,
  kSendInv = 4,
  kWrite = 5,
  kWriteImm = 6,
  kRead = 7,
  kRegMr = 10,
  kLocalInv = 12,
};

enum class OobSize : uint8_t { kSmall = 2, kLarge = 6, kLong = 7 };

constexpr uint32_t oob_end(OobSize size) {
  return size == OobSize::kSmall   ? kSmallOobEnd
         : size == OobSize::kLarge ? kLargeOobEnd
                                   : kLongOobEnd;
}

namespace wqe_prefix {
inline constexpr uint32_t kOffset = 0;
using PadSges = Field<0, 5>;  // unused slots at the end of a send WQE
using Generation1 = Flag<5>;  // set throughout the extended format
using LastValidBytes = Field<24, 8>;
}  // namespace wqe_prefix

namespace wqe_header {
inline constexpr uint32_t kOffset = 4;
using Sges = Field<0, 8>;  // unused slots included
using Oob = Field<8, 3, OobSize>;
using OobInSgl = Flag<11>;  // the first slot points to control data
using CheckRsn = Flag<12>;
using Fence = Flag<13>;
using FenceExtended = Flag<14>;
using MtuBytes = Field<16, 14>;
using CheckSn = Flag<30>;
using SglDirect = Flag<31>;  // no public driver sets it
}  // namespace wqe_header

namespace send_request {
inline constexpr uint32_t kOffset = 8;
using Type = Field<0, 5, WqeType>;
using Fence = Flag<5>;  // legacy: wait for READs; extended: wait for the MMQ
using Signaled = Flag<6>;
using Solicited = Flag<7>;
using Serial = Field<8, 24>;  // the first packet's PSN; in the MMQ, the FSN
}  // namespace send_request

// The other words of a send or MMQ request, by byte offset.
namespace send_oob {
inline constexpr uint32_t kSsn = 12;      // 24 bits; for UD, the destination QP
inline constexpr uint32_t kOperand = 16;  // SEND's immediate, a memory key, or UD's Q_Key
inline constexpr uint32_t kAddressHigh = 16;
inline constexpr uint32_t kAddressLow = 20;
inline constexpr uint32_t kUdImmediate = 20;
inline constexpr uint32_t kRkey = 24;
inline constexpr uint32_t kLength = 28;
inline constexpr uint32_t kExtension = 32;    // long OOB: WRITE's immediate, or READ's 16-bit RSN
inline constexpr uint32_t kOtherSerial = 36;  // long OOB: the next FSN; in the MMQ, the next PSN
}  // namespace send_oob

// The descriptor of a READ's destination in the requester RQ. A receive's is zero.
namespace read_oob {
inline constexpr uint32_t kFirstPsn = 8;
inline constexpr uint32_t kSsn = 12;  // extended format only
}  // namespace read_oob

// Key and length are the other way round in ibv_sge.
struct Sge {
  uint64_t address;
  uint32_t key;
  uint32_t length;
};
static_assert(sizeof(Sge) == kSgeBytes);

// Stands for an empty list, since every WQE has at least one SGE.
inline constexpr Sge kDummySge{1, 0, 0};

}  // namespace mana::gdma

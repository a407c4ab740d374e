// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The entries of event queues, and of the management channel's and Ethernet's queues.
#pragma once

#include <cstdint>

#include "gdma/field.h"

namespace mana::sim::pci {

enum class EventType : uint8_t {
  kCompletion = 3,  // names a CQ
  kTest = 64,
  kChannelQueue = 129,    // see channel_event
  kChannelSetting = 130,  // likewise
  kChannelReady = 131,
  kQpFatal = 176,  // names a QP
};

struct Eqe {
  uint32_t subject;
  uint32_t unused[2];
  uint32_t trailer;  // the type, and the owner bits where a CQE has them
};
static_assert(sizeof(Eqe) == 16);

namespace channel_event {
using EventQueue = gdma::Field<0, 16>;
using DoorbellPage = gdma::Field<16, 16>;

enum class Setting : uint8_t {
  kCompletionQueue = 1,
  kRecvQueue = 2,
  kSendQueue = 3,
  kDepth = 4,
  kMaxRequestBytes = 5,
  kMaxResponseBytes = 6,
  kCqIdBound = 7,
  kPd = 8,
  kPhysicalKey = 9,
};
using Value = gdma::Field<0, 24>;
using Name = gdma::Field<24, 8, Setting>;
}  // namespace channel_event

// Of a response. That of a request is all zero.
struct ChannelCqe {
  uint32_t unused0[3];
  uint32_t wqe_start_bytes;
  uint32_t unused1[2];
  uint32_t length;
  uint32_t unused2[8];
  uint32_t trailer;
};
static_assert(sizeof(ChannelCqe) == 64);

enum class EthernetOutcome : uint8_t {
  kReceived = 1,
  kFenced = 3,
  kTruncated = 4,
  kSent = 32,
  kTooLong = 34,
  kBadRequest = 35,
  kBadHeaders = 37,
};

struct EthernetCqe {
  using Outcome = gdma::Field<0, 6, EthernetOutcome>;
  using IsCompletion = gdma::Flag<6>;

  uint32_t header;
  uint32_t verdicts;  // on checksums; without one the driver verifies them itself
  uint32_t length;    // of a received frame
  uint32_t unused[12];
  uint32_t trailer;
};
static_assert(sizeof(EthernetCqe) == 64);

// The request descriptor of a frame to send. Each namespace is one word of the WQE.
namespace transmit_flags {
inline constexpr uint32_t kOffset = 8;
using IsLong = gdma::Flag<0>;  // transmit_tag is present
using IpChecksum = gdma::Flag<4>;
using TcpChecksum = gdma::Flag<5>;
using UdpChecksum = gdma::Flag<6>;
using NoCqe = gdma::Flag<7>;
}  // namespace transmit_flags

namespace transmit_offsets {
inline constexpr uint32_t kOffset = 12;
using TcpHeader = gdma::Field<0, 10>;
}  // namespace transmit_offsets

namespace transmit_tag {
inline constexpr uint32_t kOffset = 16;
using Insert = gdma::Flag<3>;
using Priority = gdma::Field<16, 3>;
using MayDrop = gdma::Flag<19>;
using Vlan = gdma::Field<20, 12>;
}  // namespace transmit_tag

}  // namespace mana::sim::pci

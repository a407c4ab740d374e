// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What an InfiniBand operation implies.
#pragma once

#include <bit>
#include <cstdint>

#include "gdma/wqe.h"
#include "sim/adapter/packet.h"

namespace mana::sim {

enum class Family : uint8_t { kUnknown, kSend, kWrite, kRead, kReadResponse, kAck };

struct OperationTraits {
  Family family = Family::kUnknown;
  bool first = false;
  bool last = false;
  bool immediate = false;
  bool invalidate = false;

  constexpr bool is_reply() const {
    return family == Family::kReadResponse || family == Family::kAck;
  }
};

constexpr OperationTraits traits_of(Operation operation) {
  using enum Operation;
  using enum Family;
  // clang-format off
  switch (operation) {
    case kSendFirst:              return {kSend, true, false};
    case kSendMiddle:             return {kSend, false, false};
    case kSendLast:               return {kSend, false, true};
    case kSendLastImmediate:      return {kSend, false, true, true};
    case kSendLastInvalidate:     return {kSend, false, true, false, true};
    case kSendOnly:               return {kSend, true, true};
    case kSendOnlyImmediate:      return {kSend, true, true, true};
    case kSendOnlyInvalidate:     return {kSend, true, true, false, true};
    case kWriteFirst:             return {kWrite, true, false};
    case kWriteMiddle:            return {kWrite, false, false};
    case kWriteLast:              return {kWrite, false, true};
    case kWriteLastImmediate:     return {kWrite, false, true, true};
    case kWriteOnly:              return {kWrite, true, true};
    case kWriteOnlyImmediate:     return {kWrite, true, true, true};
    case kReadRequest:            return {kRead, true, true};
    case kReadResponseFirst:      return {kReadResponse, true, false};
    case kReadResponseMiddle:     return {kReadResponse, false, false};
    case kReadResponseLast:       return {kReadResponse, false, true};
    case kReadResponseOnly:       return {kReadResponse, true, true};
    case kAcknowledge:            return {kAck, true, true};
  }
  // clang-format on
  return {};
}

// The operations of the packets of one message.
struct Segmentation {
  Operation first, middle, last, only;

  constexpr Operation at(bool is_first, bool is_last) const {
    if (is_first) return is_last ? only : first;
    return is_last ? last : middle;
  }
};

inline constexpr Segmentation kReadResponses{
    Operation::kReadResponseFirst, Operation::kReadResponseMiddle, Operation::kReadResponseLast,
    Operation::kReadResponseOnly};

constexpr Segmentation segmentation_of(gdma::WqeType type) {
  using enum Operation;
  switch (type) {
    case gdma::WqeType::kUdSendImm:
    case gdma::WqeType::kSendImm:
      return {kSendFirst, kSendMiddle, kSendLastImmediate, kSendOnlyImmediate};
    case gdma::WqeType::kSendInv:
      return {kSendFirst, kSendMiddle, kSendLastInvalidate, kSendOnlyInvalidate};
    case gdma::WqeType::kWrite:
      return {kWriteFirst, kWriteMiddle, kWriteLast, kWriteOnly};
    case gdma::WqeType::kWriteImm:
      return {kWriteFirst, kWriteMiddle, kWriteLastImmediate, kWriteOnlyImmediate};
    case gdma::WqeType::kRead:
      return {kReadRequest, kReadRequest, kReadRequest, kReadRequest};
    default:
      return {kSendFirst, kSendMiddle, kSendLast, kSendOnly};
  }
}

namespace syndrome {
inline constexpr uint8_t kKindMask = 0xe0;
inline constexpr uint8_t kAck = 0x1f;  // without a credit count
inline constexpr uint8_t kRnr = 0x20;  // plus the timer's code
inline constexpr uint8_t kSequenceError = 0x60;
inline constexpr uint8_t kInvalidRequest = 0x61;
inline constexpr uint8_t kAccessError = 0x62;
inline constexpr uint8_t kOperationError = 0x63;
}  // namespace syndrome

inline constexpr uint32_t kMaxMessageBytes = 1u << 31;

constexpr bool is_mtu(uint32_t bytes) {
  return bytes >= 256 && bytes <= 4096 && std::has_single_bit(bytes);
}

// An empty message still takes a packet.
constexpr uint32_t packets_of(uint32_t length, uint32_t mtu_bytes) {
  return length == 0 ? 1 : (length - 1) / mtu_bytes + 1;
}

}  // namespace mana::sim

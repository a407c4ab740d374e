// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// All that posting and polling know of each kind of send request. Code that is given a row as a
// constant keeps only the branches of that row.
#pragma once

#include <infiniband/manadv.h>

#include <array>

#include "gdma/wqe.h"
#include "providers/mana/datapath/base/cpu.h"

namespace mana {

enum class Format : uint8_t {
  kLegacyRc,    // WQEs of varying size, with the rollback area
  kExtendedRc,  // WQEs of one size, with the memory-management queue (MMQ)
  kUc,          // the legacy encodings
  kUd,
};

struct Opcode {
  enum Formats : uint8_t {
    kExtended = 1 << int(Format::kExtendedRc),
    kRc = kExtended | 1 << int(Format::kLegacyRc),
    kConnected = kRc | 1 << int(Format::kUc),
    kUd = 1 << int(Format::kUd),
  };
  // What the request does, which decides where its parts are written.
  enum Action : uint8_t {
    kSends,    // into a receive of the peer's
    kWrites,   // to a remote address
    kReads,    // from a remote address; its SGEs go to the READ ring
    kManages,  // a memory key, through the MMQ
  };
  // What it carries besides. An immediate is a number to the adapter, and a key is never swapped.
  enum Operand : uint8_t { kNothing, kImmediate, kKey, kRegion };

  ibv_wr_opcode verb;
  gdma::WqeType type;
  ibv_wc_opcode completion;
  uint32_t builder;  // its flag among ibv_qp_init_attr_ex::send_ops_flags, if it has one
  Formats formats;
  Action action;
  Operand operand;

  constexpr bool offered_in(Format format) const { return formats & 1 << int(format); }
  constexpr bool has_remote_address() const { return action == kWrites || action == kReads; }
  constexpr bool consumes_receive() const { return action == kSends || operand == kImmediate; }
  // A remote address fills the ordinary descriptor, so an operand beside it needs the long one.
  constexpr bool needs_long_oob() const { return has_remote_address() && operand != kNothing; }
};

// Requests are matched in this order, so the commonest come first.
inline constexpr auto kOpcodes = [] {
  using enum Opcode::Formats;
  using enum Opcode::Action;
  using enum Opcode::Operand;
  using Type = gdma::WqeType;
  // clang-format off
  return std::to_array<Opcode>({
    {IBV_WR_RDMA_WRITE,          Type::kWrite,     IBV_WC_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE,          kConnected, kWrites,  kNothing},
    {IBV_WR_SEND,                Type::kSend,      IBV_WC_SEND,       IBV_QP_EX_WITH_SEND,                kConnected, kSends,   kNothing},
    {IBV_WR_RDMA_READ,           Type::kRead,      IBV_WC_RDMA_READ,  IBV_QP_EX_WITH_RDMA_READ,           kRc,        kReads,   kNothing},
    {IBV_WR_RDMA_WRITE_WITH_IMM, Type::kWriteImm,  IBV_WC_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM, kConnected, kWrites,  kImmediate},
    {IBV_WR_SEND_WITH_IMM,       Type::kSendImm,   IBV_WC_SEND,       IBV_QP_EX_WITH_SEND_WITH_IMM,       kConnected, kSends,   kImmediate},
    {IBV_WR_SEND_WITH_INV,       Type::kSendInv,   IBV_WC_SEND,       IBV_QP_EX_WITH_SEND_WITH_INV,       kRc,        kSends,   kKey},
    {MANADV_WR_REG_FMR,          Type::kRegMr,     IBV_WC_DRIVER1,    0,                                  kExtended,  kManages, kRegion},
    {IBV_WR_LOCAL_INV,           Type::kLocalInv,  IBV_WC_LOCAL_INV,  IBV_QP_EX_WITH_LOCAL_INV,           kExtended,  kManages, kKey},
    {IBV_WR_SEND,                Type::kUdSend,    IBV_WC_SEND,       IBV_QP_EX_WITH_SEND,                kUd,        kSends,   kNothing},
    {IBV_WR_SEND_WITH_IMM,       Type::kUdSendImm, IBV_WC_SEND,       IBV_QP_EX_WITH_SEND_WITH_IMM,       kUd,        kSends,   kImmediate},
  });
  // clang-format on
}();

// The same rows by the type in a request's record.
inline constexpr auto kOpcodesByType = [] {
  std::array<Opcode, gdma::send_request::Type::kMask + 1> rows{};
  for (const Opcode& row : kOpcodes) rows[size_t(row.type)] = row;
  return rows;
}();

// Polling needs only this column, which fits half a cache line.
inline constexpr auto kCompletionsByType = [] {
  std::array<uint8_t, kOpcodesByType.size()> column{};
  for (const Opcode& row : kOpcodes) column[size_t(row.type)] = row.completion;
  return column;
}();

template <size_t kRow>
struct OpcodeConstant {
  static constexpr const Opcode& kValue = kOpcodes[kRow];
};

// Returns action(OpcodeConstant) for the format's row with this verb, or else `otherwise`.
template <Format F, size_t kRow = 0, class Action, class Result>
MANA_INLINE Result with_opcode(uint32_t verb, Action action, Result otherwise) {
  if constexpr (kRow == kOpcodes.size()) {
    return otherwise;
  } else {
    if constexpr (kOpcodes[kRow].offered_in(F)) {
      if (MANA_LIKELY(verb == kOpcodes[kRow].verb)) return action(OpcodeConstant<kRow>{});
    }
    return with_opcode<F, kRow + 1>(verb, action, otherwise);
  }
}

}  // namespace mana

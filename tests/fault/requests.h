// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Work requests, with all that is needed to judge their completions.
#pragma once

#include <functional>
#include <optional>

#include "tests/fault/arena.h"
#include "tests/support/requests.h"

namespace mana::test::fault {

inline constexpr uint32_t kGrhBytes = 40;

enum class Flaw : uint8_t { kNone, kLocalKey, kRemoteKey, kInvalidatedKey };

// Of the send queue. Its id is even.
struct Request {
  Send send;
  bool signaled = false;
  Flaw flaw = Flaw::kNone;
  Payload payload;
  Area local;
  Area remote;
  std::function<void()> on_delivery;

  bool accepted = false;
  bool delivered = false;  // its receive has been polled
  size_t message_index = 0;
  std::optional<ibv_wc_status> outcome;

  uint64_t id() const { return send.wr.wr_id; }
  ibv_wr_opcode opcode() const { return send.wr.opcode; }
  bool is_inline() const { return send.wr.send_flags & IBV_SEND_INLINE; }
  bool is_fenced() const { return send.wr.send_flags & IBV_SEND_FENCE; }
  bool reads() const { return opcode() == IBV_WR_RDMA_READ; }
  bool writes() const {
    return opcode() == IBV_WR_RDMA_WRITE || opcode() == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  bool manages_memory() const { return opcode() == IBV_WR_LOCAL_INV || opcode() == IBV_WR_DRIVER1; }
  bool fills_receive() const { return !reads() && !writes() && !manages_memory(); }
  bool has_immediate() const {
    return opcode() == IBV_WR_SEND_WITH_IMM || opcode() == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  bool takes_receive() const { return fills_receive() || has_immediate(); }
};

// Its id is odd.
struct Receive {
  Recv recv;
  Area area;
  bool bad_key = false;  // in its first SGE with a length
  std::optional<ibv_wc_status> outcome;

  uint64_t id() const { return recv.wr.wr_id; }
};

}  // namespace mana::test::fault

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "tests/support/fixture/endpoint.h"

namespace mana::test {

// A random stream of requests from one endpoint to another, and the check that each ends once, in
// order, with the right bytes. What a request does depends only on the seed and its id, so
// refusals and timing do not change the stream. Every violation throws.
class Ledger {
 public:
  static constexpr size_t kLongestDraft = 8;

  Ledger(const Endpoint& from, const Endpoint& to, uint64_t seed, uint64_t total);

  // The next requests that have not been accepted, with their memory prepared.
  std::vector<Send> draft(size_t most) const;
  void accept(size_t count);
  // Checks that the queue may really have lacked room for that many more.
  void refuse(size_t count) const;
  void refill_receives();

  void record_sends(const std::vector<ibv_wc>& completions);
  void record_receives(const std::vector<ibv_wc>& completions);

  bool is_settled() const { return retired_ == total_ && awaited_.empty(); }
  // Of every valid field but the QP number, for each queue in order.
  std::pair<uint64_t, uint64_t> digest() const { return {send_digest_, receive_digest_}; }

 private:
  struct Plan {
    ibv_wr_opcode opcode;
    unsigned flags;
    uint32_t length;
    uint32_t sges;
  };

  Plan plan(uint64_t id) const;
  size_t slot(uint64_t number) const;
  Send prepare(uint64_t id) const;
  void check_bytes(const Buffer& buffer, uint64_t number, uint64_t id) const;

  const Endpoint& from_;
  const Endpoint& to_;
  uint64_t seed_;
  uint64_t total_;
  size_t slots_;
  Buffer near_;
  Buffer far_;
  Buffer inbox_;

  uint64_t accepted_ = 0;
  uint64_t retired_ = 0;
  uint64_t receives_posted_ = 0;
  uint64_t receives_done_ = 0;
  std::deque<uint64_t> awaited_;  // ids of the accepted requests that still owe a receive
  uint64_t send_digest_ = 0;
  uint64_t receive_digest_ = 0;
};

}  // namespace mana::test

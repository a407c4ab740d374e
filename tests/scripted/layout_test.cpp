// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Every kind of request at every offset of its rings, against an encoder that is as plain as can
// be.
#include <endian.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "tests/scripted/script.h"

namespace mana::test {
namespace {

MANA_IN_BOTH_FORMATS(Layout);

using Words = std::vector<uint32_t>;

constexpr uint32_t kMostSges = 15;
constexpr uint32_t kMostInlineBytes = 1024;
constexpr uint32_t kOperand = 0xa1b2'c3d4;
constexpr Remote kTarget{0x1122'3344'5566'7788, 0x2200};

std::array<Send, 6> each_opcode(const Sges& sges) {
  return {wr::send(1, sges),
          wr::send_with_imm(1, sges, htobe32(kOperand)),
          wr::send_with_inv(1, sges, kOperand),
          wr::write(1, sges, kTarget),
          wr::write_with_imm(1, sges, kTarget, htobe32(kOperand)),
          wr::read(1, sges, kTarget)};
}

Sges distinct_sges(uint32_t count) {
  Sges sges;
  for (uint32_t i = 1; i <= count; ++i) sges.push_back({0x0101'0101'0101'0101ull * i, 100 + i, ~i});
  return sges;
}

void append_sges(Words& words, const Sges& sges) {
  for (const ibv_sge& sge : sges.empty() ? Sges{{1, 0, 0}} : sges) {
    words.insert(words.end(), {static_cast<uint32_t>(sge.addr),
                               static_cast<uint32_t>(sge.addr >> 32), sge.lkey, sge.length});
  }
}

Words receive_wqe(uint32_t header_flags, uint32_t psn, uint32_t ssn, const Sges& sges) {
  Words words{0, header_flags | 2 << 8 | std::max<uint32_t>(sges.size(), 1), psn, ssn};
  append_sges(words, sges);
  words.resize((words.size() + 7) / 8 * 8);
  return words;
}

// Posts one request at a time, compares its WQEs, and retires it.
class RingWalker {
 public:
  explicit RingWalker(Format format)
      : extended_(format == Format::kExtended),
        s_(unheard(format), {.send_depth = 1,
                             .recv_depth = 1,
                             .send_sges = kMostSges,
                             .recv_sges = kMostSges,
                             .inline_bytes = kMostInlineBytes}) {}

  // Fillers make each ring's stride an odd number of units, which visits every offset.
  void walk(const Send& request) {
    const uint32_t offsets = extended_ && request.wr.opcode != IBV_WR_RDMA_READ
                                 ? s_.qp.rings.send.size_bytes / 512
                                 : s_.qp.rings.send.size_bytes / 32;
    for (uint32_t i = 0; i < offsets && !testing::Test::HasFailure(); ++i) {
      const uint32_t send_start = send_head_;
      const uint32_t read_start = read_head_;
      step(request);
      if (read_head_ != read_start && (read_head_ - read_start) % 64 == 0)
        step(wr::read(1, {}, kTarget));
      if (!extended_ && (send_head_ - send_start) % 64 == 0) step(wr::send(1, distinct_sges(3)));
    }
  }

  void walk(const Recv& request) {
    for (uint32_t i = 0; i < s_.qp.rings.recv.size_bytes / 32 && !testing::Test::HasFailure();
         ++i) {
      const uint32_t start = recv_head_;
      step(request);
      if ((recv_head_ - start) % 64 == 0) step(wr::recv(1));
    }
  }

 private:
  void step(const Recv& request) {
    s_.qp.post(request);
    s_.qp.deliver(recv_head_);
    expect_wqe(s_.qp.rings.recv, recv_head_, receive_wqe(0, 0, 0, request.sges));
    EXPECT_EQ(s_.cq.poll(1).size(), 1u);
  }

  void step(const Send& request) {
    s_.qp.post(request);
    uint32_t length = 0;
    for (const ibv_sge& sge : request.sges) length += sge.length;

    const uint32_t start = send_head_;
    expect_wqe(s_.qp.rings.send, send_head_, send_wqe(request, length));
    if (request.wr.opcode == IBV_WR_RDMA_READ) {
      expect_wqe(s_.qp.rings.read, read_head_,
                 receive_wqe(1 << 30, psn_, extended_ ? ssn_ : 0, request.sges));
      ++rsn_;
    }
    ++ssn_;
    psn_ += std::max(1u, (length + kMtuBytes - 1) / kMtuBytes);
    s_.qp.acknowledge(psn_ - 1);
    EXPECT_EQ(s_.cq.poll(1).size(), 1u);
    if (const gdma::RollbackArea* area = s_.qp.rings.rollback) {
      EXPECT_EQ((Words{area->signature, area->size_bytes, area->left_units, area->right_units}),
                (Words{0x4b42'4c52, 16, send_head_ / 32, start / 32}));
    }
  }

  Words send_wqe(const Send& request, uint32_t length) const {
    const uint32_t type = wqe_type(request.wr.opcode);
    const bool read = type == 7;
    const bool long_oob = extended_ || type == 6;
    Words words{0, 0, type | 1 << 6 | psn_ << 8, ssn_};
    if (type < 5) words.insert(words.end(), {type == 2 ? 0 : kOperand, 0, 0, 0});
    if (type >= 5) words.insert(words.end(), {0x1122'3344, 0x5566'7788, kTarget.rkey, length});
    if (long_oob) words.insert(words.end(), {type == 6 ? kOperand : read ? rsn_ : 0u, 0, 0, 0});

    const size_t first_sge = words.size();
    const bool inlined = request.wr.send_flags & IBV_SEND_INLINE;
    append_sges(words, read      ? Sges{}
                       : inlined ? inline_slot(request, send_head_ + 4 * first_sge, length)
                                 : request.sges);
    const size_t used = words.size();
    words.resize(extended_ ? 128 : (used + 7) / 8 * 8);

    const bool check_sn = !read && (extended_ || type != 5);
    words[0] = (words.size() - used) / 4 | extended_ << 5;
    words[1] = (words.size() - first_sge) / 4 | (long_oob ? 7 : 6) << 8 |
               (extended_ && read) << 12 | kMtuBytes << 16 | check_sn << 30;
    return words;
  }

  static uint32_t wqe_type(ibv_wr_opcode opcode) {
    constexpr std::array kOpcodes{
        IBV_WR_SEND,       IBV_WR_SEND_WITH_IMM,       IBV_WR_SEND_WITH_INV,
        IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ};
    return 2 + (std::find(kOpcodes.begin(), kOpcodes.end(), opcode) - kOpcodes.begin());
  }

  // The provider chooses the slot, which must hold a copy of the data.
  Sges inline_slot(const Send& request, uint32_t position, uint32_t length) const {
    const WorkRing& ring = s_.qp.rings.send;
    const ibv_sge slot{gdma::word_pair(ring.word(position), ring.word(position + 4)), length,
                       ring.word(position + 8)};
    const auto* copy = reinterpret_cast<const uint8_t*>(slot.addr);
    for (const ibv_sge& sge : request.sges) {
      EXPECT_NE(slot.addr, sge.addr);
      EXPECT_TRUE(!sge.length || !std::memcmp(copy, reinterpret_cast<void*>(sge.addr), sge.length));
      copy += sge.length;
    }
    return {slot};
  }

  static void expect_wqe(const WorkRing& ring, uint32_t& head, const Words& expected) {
    Words found(expected.size());
    for (uint32_t i = 0; i < found.size(); ++i) found[i] = ring.word(head + 4 * i);
    EXPECT_EQ(found, expected) << "at " << head;
    head += 4 * expected.size();
  }

  bool extended_;
  Script s_;
  uint32_t send_head_ = 0;
  uint32_t read_head_ = 0;
  uint32_t recv_head_ = 0;
  uint32_t psn_ = kFirstPsn;
  uint32_t ssn_ = 1;
  uint16_t rsn_ = 1;
};

TEST_P(Layout, EveryOpcodeWithEverySgeCountAtEveryOffset) {
  RingWalker walker(GetParam());
  for (uint32_t count = 0; count <= kMostSges; ++count) {
    for (const Send& request : each_opcode(distinct_sges(count))) walker.walk(request);
    walker.walk(wr::recv(1, distinct_sges(count)));
  }
}

TEST_P(Layout, EveryOpcodeWithInlineDataAtEveryOffset) {
  std::array<uint8_t, kMostInlineBytes> data{};
  const auto address = reinterpret_cast<uint64_t>(data.data());
  RingWalker walker(GetParam());
  for (const uint32_t length : {0, 1, 7, 8, 9, 16, 31, 32, 33, 64, 65, 256, 1023, 1024}) {
    fill(data, length);
    const uint32_t first = length / 3;
    for (const Send& request :
         each_opcode({{address + length - first, first, 0}, {address, length - first, 0}})) {
      if (request.wr.opcode != IBV_WR_RDMA_READ) walker.walk(request.inlined());
    }
  }
}

}  // namespace
}  // namespace mana::test

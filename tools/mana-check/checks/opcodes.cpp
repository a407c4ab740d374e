// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Each kind of request moves the right bytes and completes as it should.
#include <algorithm>
#include <cstdlib>

#include "tools/mana-check/checks/catalogue.h"

namespace mana::check {
namespace {

constexpr Extent kOneByte{3, 1};
constexpr Extent kManyPackets{4099, 100'000};

template <ibv_wr_opcode Opcode>
void check_opcode(Side& side) {
  side.open();
  transfer(side, Opcode, kOneByte);
  transfer(side, Opcode, kManyPackets);
}

void transfer_each(Side& side, std::initializer_list<ibv_wr_opcode> opcodes) {
  uint32_t offset = 1;
  for (const ibv_wr_opcode opcode : opcodes) {
    transfer(side, opcode, {offset, 5000});
    offset += 8192;
  }
}

void check_gather(Side& side) {
  constexpr uint32_t kPiece = 1500;
  side.open({.sges = 3});
  if (side.leads) {
    Request request = side.request(IBV_WR_SEND, {0, kPiece});
    for (const uint32_t offset : {kPiece, 2 * kPiece}) {
      request.sges.push_back(side.request(IBV_WR_SEND, {offset, kPiece}).sges[0]);
    }
    side.post({request});
    side.expect(side.send_cq(), 0);
  } else {
    side.post_receives({{0, 4 * kPiece}});
    side.expect(side.recv_cq(), 0);
    side.expect_arrived({0, 3 * kPiece});
  }
}

void check_inline(Side& side) {
  constexpr Extent kMessage{0, 32};
  side.open({.inline_bytes = kMessage.length});
  if (side.leads) {
    std::vector<uint8_t> copy(side.memory(0), side.memory(kMessage.length));
    Request request = side.request(IBV_WR_SEND, kMessage);
    request.wr.send_flags |= IBV_SEND_INLINE;
    request.sges[0] = {reinterpret_cast<uintptr_t>(copy.data()), kMessage.length, 0};
    side.post({request});
    std::ranges::fill(copy, 0);
    side.meet();
    side.expect(side.send_cq(), 0);
  } else {
    side.meet();
    side.post_receives({kMessage});
    side.expect(side.recv_cq(), 0);
    side.expect_arrived(kMessage);
  }
}

void check_extended_format(Side& side) {
  setenv("MANA_WQE_FORMAT", "extended", 1);
  side.open();
  transfer_each(side, {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                       IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ});
}

void check_uc(Side& side) {
  side.open({.type = IBV_QPT_UC});
  transfer_each(side,
                {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM});
}

}  // namespace

std::span<const Check> opcode_checks() {
  static constexpr Check kChecks[] = {
      {"send", kRc, check_opcode<IBV_WR_SEND>, "SEND"},
      {"send-immediate", kRc, check_opcode<IBV_WR_SEND_WITH_IMM>, "SEND with immediate"},
      {"write", kRc, check_opcode<IBV_WR_RDMA_WRITE>, "WRITE"},
      {"write-immediate", kRc, check_opcode<IBV_WR_RDMA_WRITE_WITH_IMM>, "WRITE with immediate"},
      {"read", kRc, check_opcode<IBV_WR_RDMA_READ>, "READ"},
      {"gather", kRc, check_gather, "a SEND gathers several SGEs"},
      {"inline", kRc, check_inline, "inline data is copied and needs no key"},
      {"extended-format", kExtendedWqes, check_extended_format, "each opcode, in extended WQEs"},
      {"uc", kUc, check_uc, "each opcode of a UC QP"}};
  return kChecks;
}

}  // namespace mana::check

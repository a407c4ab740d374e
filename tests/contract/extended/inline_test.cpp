// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <array>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

constexpr uint32_t kMostInlineBytes = 1024;

// Memory that is not registered.
ibv_sge unregistered(std::span<uint8_t> bytes) {
  return {reinterpret_cast<uintptr_t>(bytes.data()), static_cast<uint32_t>(bytes.size()), 0xbad};
}

class Inline : public Pair {
 protected:
  Inline() : Pair({.qp = {.inline_bytes = kMostInlineBytes}}) {}

  Sges staged(size_t length, uint64_t seed) {
    const std::span bytes = std::span(staging).first(length);
    fill(bytes, seed);
    return {unregistered(bytes.first(length / 3)), unregistered(bytes.subspan(length / 3))};
  }

  std::array<uint8_t, kMostInlineBytes + 1> staging{};
};

TEST_F(Inline, V42_DataOfAnyLengthIsCopiedWithoutAKey) {
  reconnect({.inline_bytes = kMostInlineBytes}, {.mtu = IBV_MTU_256});
  for (const ibv_wr_opcode opcode : std::span(kDataOpcodes).first(4)) {
    for (const size_t length : {0, 1, 7, 64, 65, 256, 257, 1023, 1024}) {
      SCOPED_TRACE(to_string(opcode) + " of " + std::to_string(length));
      b.buffer.clear();
      Send request = prepare(opcode, 1, 0).inlined();
      request.sges = staged(length, length);
      a.qp.post(request);
      staging.fill(0);
      ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
      ASSERT_TRUE(yields(b.recv_cq, succeeded(1, consumes_receive(opcode))));
      ASSERT_TRUE(holds(b.buffer.bytes(0, length), length) && is_blank(b.buffer.bytes(length)));
    }
  }
}

// The receives come late, so each message is sent again long after its buffer was reused.
TEST_F(Inline, V42_EveryOutstandingRequestKeepsItsOwnCopyForResending) {
  const uint32_t depth = a.qp.granted().max_send_wr;
  for (uint64_t lap = 0; lap < 3; ++lap) {
    for (uint64_t id = 0; id < depth; ++id)
      a.qp.post(
          wr::send(id, staged(kMostInlineBytes, lap + id)).inlined().signaled(id + 1 == depth));
    ASSERT_EQ(a.qp.try_post(wr::send(depth, staged(kMostInlineBytes, 999)).inlined()), ENOMEM);
    settle();
    for (uint64_t id = 0; id < depth; ++id)
      b.qp.post(wr::recv(id, {b.buffer.sge(id * kMostInlineBytes, kMostInlineBytes)}));
    ASSERT_TRUE(yields(b.recv_cq, succeeded(0, depth)));
    ASSERT_TRUE(yields(a.send_cq, succeeded(depth - 1)));
    for (uint64_t id = 0; id < depth; ++id)
      ASSERT_TRUE(holds(b.buffer.bytes(id * kMostInlineBytes, kMostInlineBytes), lap + id)) << id;
  }
}

TEST_F(Inline, V43_MoreThanWasGrantedIsEinval) {
  for (const uint32_t asked : {0U, 1U, 36U, 220U, kMostInlineBytes}) {
    reconnect({.inline_bytes = asked});
    const uint32_t granted = a.qp.granted().max_inline_data;
    ASSERT_TRUE(granted >= asked && granted <= kMostInlineBytes) << granted;
    EXPECT_EQ(a.qp.query().cap.max_inline_data, granted);
    EXPECT_EQ(a.qp.try_post(wr::write(0, staged(granted + 1, 0), b.buffer.remote()).inlined()),
              EINVAL);
    EXPECT_EQ(a.qp.try_post(wr::write(1, staged(granted, 0), b.buffer.remote()).inlined()), 0);
    EXPECT_TRUE(yields(a.send_cq, succeeded(1)));
  }
}

TEST_F(Inline, V43_LengthsThatWrapAreEinval) {
  const ibv_sge huge{reinterpret_cast<uintptr_t>(staging.data()), UINT32_MAX};
  EXPECT_EQ(a.qp.try_post(wr::send(0, {huge, a.buffer.sge(0, 9)}).inlined()), EINVAL);
}

TEST_F(Inline, V43_AnInlineReadIsEinval) {
  EXPECT_EQ(a.qp.try_post(prepare(IBV_WR_RDMA_READ, 0, 8).inlined()), EINVAL);
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Inline, V43_ASizeThatCannotBeGrantedFailsTheCreate) {
  for (const uint32_t asked : {kMostInlineBytes + 1, 1U << 31, UINT32_MAX}) {
    const QpOptions options{.inline_bytes = asked};
    EXPECT_EQ(qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, options)), EINVAL);
  }
}

}  // namespace
}  // namespace mana::test

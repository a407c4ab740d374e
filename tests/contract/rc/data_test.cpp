// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <algorithm>
#include <array>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

constexpr std::array kMtus{IBV_MTU_256, IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096};

class Data : public Pair {
 protected:
  // Moves the first `length` bytes between `near`, of a's PD, and `far`, of b's.
  void expect_transfer(ibv_wr_opcode opcode, const Buffer& near, const Buffer& far, size_t length) {
    SCOPED_TRACE(to_string(opcode) + " of " + std::to_string(length));
    const Buffer& source = opcode == IBV_WR_RDMA_READ ? far : near;
    const Buffer& target = opcode == IBV_WR_RDMA_READ ? near : far;
    source.fill(length);
    target.clear();
    if (consumes_receive(opcode)) b.qp.post(wr::recv(1, {far.sge()}));
    a.qp.post(wr::any(opcode, 1, {near.sge(0, length)}, far.remote()));
    ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
    ASSERT_TRUE(yields(b.recv_cq, succeeded(1, consumes_receive(opcode))));
    EXPECT_TRUE(holds(target.bytes(0, length), length));
    EXPECT_TRUE(is_blank(target.bytes(length)));
  }
};

// Pieces of a buffer that add up to `length`, at odd addresses and in descending order.
Sges cut(Random& random, const Buffer& buffer, size_t length, size_t count) {
  Sges pieces;
  for (size_t end = buffer.size(); pieces.size() < count;) {
    const size_t piece = pieces.size() + 1 == count ? length : random.between(0, length);
    end -= piece + random.between(1, 70);
    pieces.push_back(buffer.sge(end, piece));
    length -= piece;
  }
  return pieces;
}

// Joins the first `length` bytes of the pieces, and blanks them.
std::vector<uint8_t> take(const Sges& pieces, size_t length) {
  std::vector<uint8_t> joined;
  for (const ibv_sge& piece : pieces) {
    const std::span bytes(reinterpret_cast<uint8_t*>(piece.addr),
                          std::min<size_t>(piece.length, length - joined.size()));
    joined.insert(joined.end(), bytes.begin(), bytes.end());
    std::ranges::fill(bytes, kBlank);
  }
  return joined;
}

TEST_F(Data, V36_AReceiveShowsItsBytesAndThoseOfEarlierWrites) {
  constexpr size_t kWritten = 60'000;
  for (uint64_t round = 0; round < 20; ++round) {
    a.buffer.fill(round);
    b.qp.post(wr::recv(round, {b.buffer.sge(kWritten, b.buffer.size() - kWritten)}));
    a.qp.post({prepare(IBV_WR_RDMA_WRITE, 0, kWritten).unsignaled(),
               wr::send(round, {a.buffer.sge(kWritten, a.buffer.size() - kWritten)})});
    ASSERT_TRUE(yields(b.recv_cq, succeeded(round)));
    ASSERT_TRUE(b.buffer.holds(round));
    ASSERT_TRUE(yields(a.send_cq, succeeded(round)));
  }
}

TEST_F(Data, V36_ACompletedSendNoLongerNeedsItsBuffer) {
  for (uint64_t round = 0; round < 20; ++round) {
    a.buffer.fill(round);
    a.qp.post(prepare(IBV_WR_SEND, round, a.buffer.size()));
    ASSERT_TRUE(yields(a.send_cq, succeeded(round)));
    a.buffer.clear();
    ASSERT_TRUE(yields(b.recv_cq, succeeded(round)));
    ASSERT_TRUE(b.buffer.holds(round));
  }
}

TEST_F(Data, V37_SgesGatherAndScatterInOrderAndNothingElseChanges) {
  Random random;
  const uint32_t most = device.attributes().max_sge;
  reconnect({.send_sges = most, .recv_sges = most});
  for (uint32_t round = 0; round < 6 * most; ++round) {
    const ibv_wr_opcode opcode =
        std::array{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}[round % 3];
    const size_t length = random.between(1, 9000);
    const size_t offset = random.below(5000);
    const Sges near = cut(random, a.buffer, length, 1 + round / 6);
    const Sges far = opcode == IBV_WR_SEND
                         ? cut(random, b.buffer, length + random.below(99), random.between(1, most))
                         : Sges{b.buffer.sge(offset, length)};
    const Buffer& source = opcode == IBV_WR_RDMA_READ ? b.buffer : a.buffer;
    const Buffer& target = opcode == IBV_WR_RDMA_READ ? a.buffer : b.buffer;
    source.fill(round);
    target.clear();

    if (opcode == IBV_WR_SEND) b.qp.post(wr::recv(round, far));
    a.qp.post(wr::any(opcode, round, near, b.buffer.remote(offset)));
    ASSERT_TRUE(yields(a.send_cq, succeeded(round)));
    ASSERT_TRUE(yields(b.recv_cq, succeeded(round, opcode == IBV_WR_SEND)));
    ASSERT_TRUE(take(near, length) == take(far, length)) << "round " << round;
    ASSERT_TRUE(target.is_blank()) << "round " << round;
  }
}

TEST_F(Data, V38_AnEmptyListIsAnEmptyMessage) {
  for (const ibv_wr_opcode opcode : kDataOpcodes) {
    if (consumes_receive(opcode)) b.qp.post(wr::recv(1));
    a.qp.post(wr::any(opcode, 1, {}, b.buffer.remote()));
    ASSERT_TRUE(yields(a.send_cq, succeeded(1))) << to_string(opcode);
    if (!consumes_receive(opcode)) continue;
    const ibv_wc wc = b.recv_cq.wait();
    EXPECT_TRUE(wc.status == IBV_WC_SUCCESS && wc.byte_len == 0) << wc;
  }
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Data, V39_TheKeyOfAnEmptySgeIsIgnored) {
  constexpr ibv_sge kNothing{0xdead'0000, 0, 0xbad'bad};
  a.buffer.fill(1);
  b.qp.post(wr::recv(0, {kNothing, b.buffer.sge(0, 30), kNothing, b.buffer.sge(30, 70)}));
  a.qp.post({wr::send(0, {a.buffer.sge(0, 50), kNothing, a.buffer.sge(50, 50), kNothing}),
             wr::read(1, {kNothing, a.buffer.sge(1000, 100)}, b.buffer.remote()),
             wr::write(2, {kNothing}, b.buffer.remote())});
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 3)));
  EXPECT_EQ(b.recv_cq.wait().byte_len, 100U);
  EXPECT_TRUE(holds(a.buffer.bytes(1000, 100), 1));
}

TEST_F(Data, V39_AnEmptyReadOrWriteNeedsNoValidRkey) {
  constexpr Remote kNowhere{0xdead'0000, 0xbad'bad};
  b.qp.post(wr::recv(0));
  a.qp.post({wr::read(0, {}, kNowhere), wr::write(1, {}, kNowhere),
             wr::write_with_imm(2, {}, kNowhere, 0), wr::read(3, {a.buffer.sge(0, 0)}, kNowhere)});
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 4)));
  EXPECT_TRUE(yields(b.recv_cq, succeeded(0)));
}

TEST_F(Data, V40_LengthsAroundEachMtuWork) {
  for (const ibv_mtu mtu : kMtus) {
    reconnect({}, {.mtu = mtu});
    const size_t bytes = size_t{128} << mtu;
    for (const ibv_wr_opcode opcode : kDataOpcodes) {
      for (const size_t length : {bytes - 1, bytes, bytes + 1, 3 * bytes})
        ASSERT_NO_FATAL_FAILURE(expect_transfer(opcode, a.buffer, b.buffer, length));
    }
  }
}

TEST_F(Data, V40_TheLongestMessageWorks) {
  const size_t longest = device.port_attributes().max_msg_sz;
  ASSERT_GE(longest, 16U << 20);
  const Buffer near(a.pd.get(), longest);
  const Buffer far(b.pd.get(), longest);
  reconnect({}, {.mtu = kMtus.back()});
  expect_transfer(IBV_WR_SEND, near, far, longest);
}

TEST_F(Data, Full_V40_TheLongestMessageWorksAtEachMtu) {
  const size_t longest = device.port_attributes().max_msg_sz;
  const Buffer near(a.pd.get(), longest);
  const Buffer far(b.pd.get(), longest);
  for (size_t i = 0; i < kMtus.size(); ++i) {
    reconnect({}, {.mtu = kMtus[i]});
    expect_transfer(kDataOpcodes[i], near, far, longest);
  }
}

TEST_F(Data, V40_ALongerTotalIsEinval) {
  const size_t longest = device.port_attributes().max_msg_sz;
  const auto of = [&](size_t length) { return a.buffer.sge(0, length); };
  for (const Sges& sges : {Sges{of(longest + 1)}, Sges{of(longest), of(1)}, Sges(4, of(1U << 30)),
                           Sges{of(UINT32_MAX), of(9)}}) {
    for (const ibv_wr_opcode opcode : kDataOpcodes)
      EXPECT_EQ(a.qp.try_post(wr::any(opcode, 1, sges)), EINVAL) << to_string(opcode);
  }
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Data, V41_APostThatWouldSpanHalfOfAllPsnsIsEnomem) {
  constexpr size_t kMessageBytes = 16 << 20;
  constexpr size_t kMtuBytes = 256;
  reconnect({.send_depth = 200}, {.mtu = IBV_MTU_256});
  const Buffer near(a.pd.get(), kMessageBytes);
  const Buffer far(b.pd.get(), kMessageBytes);
  const auto write = [&](uint64_t id, size_t bytes) {
    return wr::write(id, {near.sge(0, bytes)}, far.remote());
  };

  stall(0);
  const Posted posted = a.qp.try_post(repeat(write(1, kMessageBytes), 128));
  EXPECT_EQ(posted.error, ENOMEM);
  ASSERT_EQ(posted.accepted, 127U);
  EXPECT_EQ(a.qp.try_post(write(128, kMessageBytes - kMtuBytes)), ENOMEM);
  ASSERT_EQ(a.qp.try_post(write(128, kMessageBytes - 2 * kMtuBytes)), 0);
  EXPECT_EQ(a.qp.try_post(write(129, 0)), ENOMEM);

  a.qp.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(yields(a.send_cq, flushed(0, 129)));
}

TEST_F(Data, V44_AFencedRequestCarriesWhatAnEarlierReadBrought) {
  const Buffer echo(b.pd.get(), b.buffer.size());
  for (uint64_t round = 0; round < 10; ++round) {
    b.buffer.fill(round);
    b.qp.post(wr::recv(round, {echo.sge()}));
    a.qp.post({wr::read(0, {a.buffer.sge()}, b.buffer.remote()).unsignaled(),
               wr::send(0, {a.buffer.sge()}).fenced().signaled(round % 2), wr::write(1)});
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, round % 2) + succeeded(1)));
    ASSERT_TRUE(yields(b.recv_cq, succeeded(round)));
    ASSERT_TRUE(echo.holds(round)) << "round " << round;
  }
}

TEST_F(Data, V45_AReadSeesEarlierWrites) {
  const Buffer copy(a.pd.get(), a.buffer.size());
  for (uint64_t round = 0; round < 10; ++round) {
    a.buffer.fill(round);
    a.qp.post({wr::write(0, {a.buffer.sge()}, b.buffer.remote()).unsignaled(),
               wr::read(round, {copy.sge()}, b.buffer.remote())});
    ASSERT_TRUE(yields(a.send_cq, succeeded(round)));
    ASSERT_TRUE(copy.holds(round));
  }
}

}  // namespace
}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// UC and UD: nothing is acknowledged, and what cannot be delivered is dropped whole.
#include <algorithm>

#include "tests/adapter/checks.h"

namespace mana::test {
namespace {

constexpr uint32_t kQkey = 0x1234;
constexpr sim::Gid kIpv6Gid{0xfd, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7};

class Datagrams : public Pair {
 public:
  Datagrams() : Pair({.transport = sim::Transport::kUd, .attributes = {.qkey = kQkey}}) {
    granted(bed.adapter.set_port_addresses(1, {}, {&kIpv6Gid, 1}));
    address(kIpv6Gid, kIpv6Gid);
  }

  void address(const sim::Gid& from, const sim::Gid& to) {
    a.memory->put(kData + 0x8000, address_vector(from, to));
  }
  void send(uint32_t length, uint32_t qkey = kQkey, Opcode opcode = kUdSend) {
    a.post({.opcode = opcode,
            .sges = {a.data(0x8000, 48), a.data(0, length)},
            .operand = 77,
            .dest_qp = b.ids.recv,
            .qkey = qkey});
    bed.settle();
  }
};

TEST(Uc, EachSignaledRequestGetsACqeOnceItIsSent) {
  Pair p({.transport = sim::Transport::kUc});
  p.a.memory->put(kData, pattern(400'000, 1));
  p.a.post({.opcode = kWrite, .signaled = false});
  p.a.post({kWrite, {p.a.data(0, 400'000)}, kData, p.b.key});
  p.a.post({kSend});
  p.bed.run_out();
  EXPECT_EQ(p.a.poll(),
            (Completions{{1, p.a.ids.send, true, 0, 2 << 5}, {1, p.a.ids.send, true, 0, 4 << 5}}));
  EXPECT_EQ(p.b.bytes(0, 400'000), pattern(400'000, 1));
  EXPECT_EQ(p.bed.wire.count(sim::Operation::kAcknowledge), 0);
}

TEST(Uc, AMessageWithAnyPacketMissingIsDroppedAndTheNextGetsItsReceive) {
  for (size_t lost = 1; lost <= 3; ++lost) {
    Pair p({.transport = sim::Transport::kUc});
    p.bed.wire.drops = [&](const sim::Packet&) { return p.bed.wire.sent.size() == lost; };
    p.a.memory->put(kData + 4096, pattern(2500, 1));
    p.b.post_receive({p.b.data(0, 3000)});
    p.a.post({kSend, {p.a.data(0, 3000)}});
    p.a.post({kSend, {p.a.data(4096, 2500)}});
    p.bed.run_out();
    EXPECT_EQ(p.b.poll(), (Completions{{3, p.b.ids.recv, false, 0, 2500, 0x105}}));
    EXPECT_EQ(p.b.bytes(0, 2500), pattern(2500, 1));
  }
}

TEST(Uc, ABadRkeyDropsTheMessageButABadReceiveFailsTheQp) {
  Pair p({.transport = sim::Transport::kUc});
  p.a.post({kWrite, {p.a.data(0, 8)}, kData, 0x7700});
  p.b.post_receive({p.b.data(0, 7)});
  p.a.post({kSend, {p.a.data(0, 8)}});
  p.bed.run_out();
  EXPECT_TRUE(mentions(p.bed.explanations, "dropped a message"));
  EXPECT_EQ(first_error(p.b).code, 0x102);
  EXPECT_EQ(p.a.status().state, sim::QpState::kRts);
}

TEST(Uc, HasNoReadAndFlushesThroughItsSendQueue) {
  Pair p({.transport = sim::Transport::kUc});
  p.a.post({.opcode = kWrite, .spoil = [](Words& words) { words[2] += kRead - kWrite; }});
  p.bed.settle();
  EXPECT_EQ(first_error(p.a).code, 0x215);
  p.b.post({kSend});
  p.b.move_to(sim::QpState::kError);
  EXPECT_EQ(p.b.poll(), (Completions{{34, p.b.ids.send, true, 0x1c7, 0, 0x100}}));
}

TEST(Ud, AReceiveStartsWithTheIpv6Header) {
  Datagrams d;
  d.a.memory->put(kData, pattern(1024, 1));
  d.b.post_receive({d.b.data(0, 30), d.b.data(30, 1034)});
  d.send(1024, kQkey, kUdSendImm);
  EXPECT_EQ(d.b.poll(), (Completions{{2, d.b.ids.recv, false, 0, 1064, d.a.ids.recv, 77}}));
  EXPECT_EQ(d.b.bytes(0, 40), hex("60000000 04241109 fd000000 00000000 00000000 00000007"
                                  "fd000000 00000000 00000000 00000007"));
  EXPECT_EQ(d.b.bytes(40, 1024), pattern(1024, 1));
}

TEST(Ud, NoReceiveAWrongQkeyOrAForeignAddressDropsTheMessage) {
  Datagrams d;
  d.send(1);
  d.b.post_receive({d.b.data(0, 100)});
  d.send(2, kQkey + 1);
  d.address(kIpv6Gid, {0xfd, 1});
  d.send(3);
  d.address(kIpv6Gid, kIpv6Gid);
  d.send(4, 0x8000'0000);  // stands for the sender's own Q_Key
  EXPECT_EQ(d.a.poll().size(), 4);
  EXPECT_EQ(d.b.poll(), (Completions{{1, d.b.ids.recv, false, 0, 44, d.a.ids.recv}}));
}

TEST(Ud, AForgedSourceAnOversizeMessageAndASmallReceiveFail) {
  Datagrams forged;
  forged.address({0xfd, 1}, kIpv6Gid);
  forged.send(1);
  EXPECT_EQ(first_error(forged.a).code, 0x214);

  Datagrams oversize;
  oversize.send(1025);
  EXPECT_EQ(first_error(oversize.a).code, 0x216);

  Datagrams cramped;
  cramped.b.post_receive({cramped.b.data(0, 47)});
  cramped.send(8);
  EXPECT_EQ(first_error(cramped.b).code, 0x102);
}

}  // namespace
}  // namespace mana::test

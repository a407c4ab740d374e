// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Which buffer of an SRQ a message gets, and when.
#include <algorithm>

#include "tests/support/fixture/shared.h"

namespace mana::test {
namespace {

using SrqMessages = SharedPair;

TEST_F(SrqMessages, V99_EachMessageTakesTheOldestBufferWhateverItsQpAndCq) {
  const Cq other(device, kSlots);
  const Link links[] = {make_link(), make_link(), make_link(srq, other)};
  srq.post(buffers(0, 30));
  Random random;
  for (uint64_t id = 0; id < 30; ++id) {
    const uint32_t chosen = random.below(3);
    deliver(links[chosen], 100 + id);
    ASSERT_TRUE(is_empty(chosen == 2 ? arrivals : other));
    ASSERT_TRUE(receives(links[chosen], chosen == 2 ? other : arrivals, id, 100 + id));
  }
}

TEST_F(SrqMessages, V99_AllBuffersServeOneQpWithoutARepost) {
  const Link idle = make_link();
  const Link busy = make_link(srq, arrivals, kSlots);
  srq.post(buffers(0, kSlots));
  busy.sender.post(messages(0, kSlots));
  EXPECT_TRUE(receives(busy, arrivals, 0, 0, kSlots));
  EXPECT_TRUE(yields(sends, succeeded(kSlots - 1)));
}

TEST_F(SrqMessages, V99_TwoSrqsOfOneCqKeepApart) {
  const Srq empty(b.pd.get(), 4);
  const Link starved = make_link(empty, arrivals);
  const Link served = make_link();
  empty.post(buffer(9));
  srq.post(buffers(0, 3));
  starved.sender.post(messages(10, 2));
  ASSERT_TRUE(receives(starved, arrivals, 9, 10));
  served.sender.post(messages(0, 3));
  EXPECT_TRUE(receives(served, arrivals, 0, 0, 3));
  empty.post(buffer(8));
  EXPECT_TRUE(receives(starved, arrivals, 8, 11));
}

TEST_F(SrqMessages, V99_TheBuffersAreOfTheSrqsPdAndTheQpMayBeOfAnother) {
  const Link link{a.make_qp(sends, sends), a.make_qp(sends, arrivals, {.srq = srq})};
  connect(link.sender, link.receiver);
  srq.post(buffer(0));
  deliver(link, 1);
  EXPECT_TRUE(receives(link, arrivals, 0, 1));
}

TEST_F(SrqMessages, V100_EveryKindOfMessageCompletesThroughBothPollingInterfaces) {
  const Link link = make_link();
  a.buffer.fill(1);
  for (const bool extended : {false, true}) {
    inbox.clear();
    b.buffer.clear();
    srq.post(buffers(0, 3));
    link.sender.post({wr::send(0, {a.buffer.sge(0, 100)}),
                      wr::send_with_imm(1, {a.buffer.sge(0, kSlotBytes)}, 0x0102'0304),
                      wr::write(2, {a.buffer.sge(0, 8)}, b.buffer.remote(8000)),
                      wr::write_with_imm(3, {a.buffer.sge(0, 5000)}, b.buffer.remote(), 0x0506)});
    ASSERT_TRUE(yields(sends, succeeded(0, 4)));
    const std::vector<ibv_wc> got = extended ? poll_batch(arrivals) : arrivals.poll();
    ASSERT_TRUE(match(of_qp(got, link.receiver.number()), succeeded(0, 3)));

    EXPECT_TRUE(got[0].opcode == IBV_WC_RECV && got[0].byte_len == 100) << got[0];
    EXPECT_EQ(got[0].wc_flags | got[0].vendor_err | got[0].src_qp, 0U);
    EXPECT_TRUE(holds(inbox.bytes(0, 100), 1) && is_blank(inbox.bytes(100, kSlotBytes - 100)));

    EXPECT_TRUE(got[1].opcode == IBV_WC_RECV && got[1].byte_len == kSlotBytes) << got[1];
    EXPECT_TRUE(got[1].wc_flags == IBV_WC_WITH_IMM && got[1].imm_data == 0x0102'0304) << got[1];
    EXPECT_TRUE(holds(inbox.bytes(kSlotBytes, kSlotBytes), 1));

    EXPECT_TRUE(got[2].opcode == IBV_WC_RECV_RDMA_WITH_IMM && got[2].byte_len == 5000) << got[2];
    EXPECT_TRUE(got[2].wc_flags == IBV_WC_WITH_IMM && got[2].imm_data == 0x0506) << got[2];
    EXPECT_TRUE(holds(b.buffer.bytes(0, 5000), 1) && is_blank(inbox.bytes(size_t{2} * kSlotBytes)));
  }
}

TEST_F(SrqMessages, V100_EndingAPollBatchEarlyLosesNoMessageAndNoBuffer) {
  const Link link = make_link();
  srq.post(buffers(0, 10));
  deliver(link, 0, 6);
  for (uint64_t id = 0; id < 3; ++id)
    ASSERT_TRUE(is_arrival(poll_batch(arrivals, 1).at(0), link, id, id));
  EXPECT_TRUE(receives(link, arrivals, 3, 3, 3));
  EXPECT_TRUE(holds_only(6, 4));
}

TEST_F(SrqMessages, V100_SgesScatterInOrderAndNoOtherByteChanges) {
  const Link link = make_link();
  a.buffer.fill(1);
  const ibv_sge empty{.addr = 1, .length = 0, .lkey = 0xdead};
  const Sges sges{inbox.sge(9001, 7), empty, b.buffer.sge(3, 5000), inbox.sge(1, 300)};
  for (const size_t length : {0, 1, 7, 8, 5007, 5008, 5307}) {
    SCOPED_TRACE(length);
    inbox.clear();
    b.buffer.clear();
    srq.post(wr::recv(1, sges));
    link.sender.post(wr::send(1, {a.buffer.sge(0, length)}).unsignaled());
    const ibv_wc wc = arrivals.wait();
    ASSERT_TRUE(wc.status == IBV_WC_SUCCESS && wc.byte_len == length) << wc;
    std::span<const uint8_t> rest = a.buffer.bytes(0, length);
    for (std::span piece : {inbox.bytes(9001, 7), b.buffer.bytes(3, 5000), inbox.bytes(1, 300)}) {
      piece = piece.first(std::min(piece.size(), rest.size()));
      EXPECT_TRUE(std::ranges::equal(piece, rest.first(piece.size())));
      std::ranges::fill(piece, kBlank);
      rest = rest.subspan(piece.size());
    }
    EXPECT_TRUE(inbox.is_blank() && b.buffer.is_blank());
  }
}

TEST_F(SrqMessages, V100_ABufferWithoutSgesTakesAnEmptyMessageOrAnImmediate) {
  const Link link = make_link();
  srq.post(repeat(wr::recv(0), 2));
  link.sender.post(
      {wr::send(0), wr::write_with_imm(1, {a.buffer.sge(0, 9)}, b.buffer.remote(), 1)});
  EXPECT_TRUE(yields(arrivals, succeeded(0, 2)) && yields(sends, succeeded(0, 2)));
}

TEST_F(SrqMessages, V100_ABufferMayLieInARegionAtAnotherAddress) {
  constexpr uint64_t kElsewhere = 0x1234'5000'0064;
  const Mr moved(checked(ibv_reg_mr_iova(b.pd.get(), inbox.data() + 0x64, 5000, kElsewhere,
                                         int{IBV_ACCESS_LOCAL_WRITE}),
                         "ibv_reg_mr_iova"));
  const Link link = make_link();
  srq.post(wr::recv(1, {{kElsewhere + kSlotBytes - 0x64, kSlotBytes, moved->lkey}}));
  deliver(link, 0);
  EXPECT_TRUE(receives(link, arrivals, 1, 0));

  SKIP_BEFORE(kLegacy, "has no zero-based regions");
  const Mr zero_based(checked(
      ibv_reg_mr(b.pd.get(), inbox.data(), 5000, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ZERO_BASED),
      "ibv_reg_mr"));
  srq.post(wr::recv(2, {{uint64_t{2} * kSlotBytes, kSlotBytes, zero_based->lkey}}));
  deliver(link, 1);
  EXPECT_TRUE(receives(link, arrivals, 2, 1));
}

TEST_F(SrqMessages, V101_AMessageMayBeSentBeforeTheFirstBufferIsPosted) {
  const Link link = make_link();
  link.sender.post(messages(0, 3));
  settle();
  ASSERT_TRUE(is_empty(arrivals));
  srq.post(buffers(10, 3));
  EXPECT_TRUE(receives(link, arrivals, 10, 0, 3));
  EXPECT_TRUE(yields(sends, succeeded(2)));
}

TEST_F(SrqMessages, V101_PostingABufferWakesWhoeverSleepsOnAWaitingMessage) {
  const Link link = make_link();
  srq.post(buffer(0));
  link.sender.post(messages(0, 4));
  ASSERT_TRUE(receives(link, arrivals, 0, 0));
  settle();
  for (uint64_t id = 1; id < 4; ++id) {
    ASSERT_TRUE(is_empty(arrivals));
    arrivals.arm();
    ASSERT_TRUE(is_empty(arrivals));
    settle();
    ASSERT_EQ(try_cq_event(b.channel.get()), nullptr) << "a sleeper would spin";
    srq.post(buffer(id));
    ASSERT_EQ(wait_cq_event(device, b.channel.get()), arrivals.get());
    ASSERT_TRUE(receives(link, arrivals, id, id));
  }
}

// The first sleeper that is woken may be slow, or have fewer messages than there are buffers.
TEST_F(SrqMessages, V101_BuffersReachTheSleepersOfEveryCq) {
  const Cq other(device, 8, b.channel.get());
  const Link links[] = {make_link(), make_link(srq, other)};
  const Cq* cqs[] = {&arrivals, &other};
  srq.post(buffer(0));
  deliver(links[0], 0);
  ASSERT_TRUE(receives(links[0], arrivals, 0, 0));
  for (const Link& link : links) link.sender.post(messages(1, 1));
  settle();
  for (const Cq* cq : cqs) {
    ASSERT_TRUE(is_empty(*cq));
    cq->arm();
  }
  srq.post(buffers(1, 2));
  for (uint64_t id = 1; id <= 2; ++id) {
    const size_t woken = wait_cq_event(device, b.channel.get()) == other.get();
    ASSERT_TRUE(receives(links[woken], *cqs[woken], id, 1));
  }
}

TEST_F(SrqMessages, V101_WaitingMessagesHoldUpNoOtherCompletionOfTheirCq) {
  const Link link = make_link();
  srq.post(buffer(0));
  link.sender.post(messages(0, 5));
  ASSERT_TRUE(receives(link, arrivals, 0, 0));
  const Qp plain = b.make_qp(arrivals, arrivals);
  plain.connect_to(plain.address());
  plain.post(wr::recv(1));
  plain.post(wr::send(1));
  EXPECT_TRUE(yields(arrivals, succeeded(1) + succeeded(1)));
}

TEST_F(SrqMessages, V101_AQpThatNeverRunsDryDoesNotStarveAnother) {
  for (const size_t list_length : {1, 3}) {
    const Link links[] = {make_link(srq, arrivals, 100), make_link(),
                          make_link(srq, arrivals, 100)};
    srq.post(buffer(0));
    deliver(links[0], 0, 100);
    ASSERT_TRUE(receives(links[0], arrivals, 0, 0));
    deliver(links[1], 0);
    ASSERT_TRUE(is_empty(arrivals));
    deliver(links[2], 0, 100);
    ASSERT_TRUE(is_empty(arrivals));
    bool served = false;
    for (size_t turn = 0; turn < std::size(links); ++turn) {
      srq.post(buffers(0, list_length));
      for (const ibv_wc& wc : arrivals.poll()) served |= wc.qp_num == links[1].receiver.number();
    }
    EXPECT_TRUE(served) << list_length;
  }
}

// The receiver asks for the longest RNR timer, as rdma_cm does.
TEST_F(SrqMessages, V102_ABurstOfAnyLengthArrivesInOrderOneBufferAtATime) {
  const Link link{a.make_qp(sends, sends, {.send_depth = kSlots}),
                  b.make_qp(sends, arrivals, {.srq = srq})};
  connect(link.sender, link.receiver, {.min_rnr_timer = 0});
  link.sender.post(messages(0, kSlots));
  settle();
  for (uint64_t id = 0; id < kSlots; ++id) {
    srq.post(buffer(id));
    ASSERT_TRUE(receives(link, arrivals, id, id));
  }
  EXPECT_TRUE(yields(sends, succeeded(kSlots - 1)));
  EXPECT_EQ(link.receiver.query().min_rnr_timer, 1);
}

TEST_F(SrqMessages, V102_ACqAsDeepAsTheSrqNeverOverrunsHoweverManyMessagesWait) {
  constexpr uint64_t kEach = 100;
  const Srq small(b.pd.get(), 2);
  const Cq cq(device, static_cast<int>(small.granted().max_wr));
  small.post(buffer(0));
  std::vector<Link> links;
  while (links.size() < 10) links.push_back(make_link(small, cq, kEach));
  for (const Link& link : links) link.sender.post(messages(0, kEach));
  settle();
  std::vector<uint64_t> next(links.size());
  for (uint64_t id = 0; id < kEach * links.size(); small.post(buffer(++id))) {
    const ibv_wc wc = cq.wait();
    const size_t from = std::ranges::find(links, wc.qp_num,
                                          [](const Link& link) { return link.receiver.number(); }) -
                        links.begin();
    ASSERT_TRUE(is_arrival(wc, links.at(from), id, next.at(from)++));
  }
}

}  // namespace
}  // namespace mana::test

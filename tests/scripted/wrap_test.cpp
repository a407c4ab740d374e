// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Counters that take millions of requests to wrap.
#include "gdma/wqe.h"
#include "tests/scripted/script.h"

namespace mana::test {
namespace {

MANA_IN_BOTH_FORMATS(LongWrap);

constexpr uint32_t kListLength = 128;

// Only the last request of a list is signaled, and carries the round as its id.
class RepeatedList {
 public:
  explicit RepeatedList(const Send& request) : list_(kListLength, request.unsignaled()) {
    list_.back() = request;
    link(list_);
  }

  int post(const Qp& qp, uint64_t round) {
    ibv_send_wr* refused = nullptr;
    list_.back().wr.wr_id = round;
    return ibv_post_send(qp, &list_.front().wr, &refused);
  }

 private:
  std::vector<Send> list_;
};

bool completes_only(const Cq& cq, uint64_t id) {
  ibv_wc wc[2];
  return ibv_poll_cq(cq, 2, wc) == 1 && wc[0].wr_id == id && wc[0].status == IBV_WC_SUCCESS;
}

TEST_P(LongWrap, SendAndReadPositionsPass2To32AndPsnAndSsnPass2To24) {
  constexpr uint32_t kSges = 15;
  Script s(unheard(GetParam()), {.send_depth = kListLength, .send_sges = kSges});
  const Sges sges(kSges, {0x1000, 8, 1});
  RepeatedList reads(wr::read(0, sges));
  RepeatedList writes(wr::write(0, sges));
  const bool legacy = GetParam() == Format::kLegacy;
  uint32_t requests = 0;
  uint32_t head = 0;
  for (uint32_t round = 0; round < (1 << 24) / kListLength + 10; ++round) {
    for (RepeatedList* list : {&reads, &writes}) {
      ASSERT_EQ(list->post(s.qp, round), 0) << round;
      ASSERT_EQ(s.qp.rings.send.word(head + gdma::send_oob::kSsn), (requests + 1) & 0xff'ffff);
      requests += kListLength;
      head += kListLength * (!legacy ? 512 : list == &reads ? 64 : 288);
      s.qp.acknowledge(kFirstPsn + requests - 1);
      ASSERT_TRUE(completes_only(s.cq, round)) << round;
      ASSERT_TRUE(!legacy || s.qp.rings.rollback->left_units == head / 32) << round;
    }
  }
}

TEST(LongWrapOfTheMmq, FsnsPass2To24) {
  Script s(unheard(Format::kExtended), {.send_depth = kListLength});
  RepeatedList list(invalidation(0));
  for (uint32_t round = 1; round < (1 << 24) / kListLength + 10; ++round) {
    ASSERT_EQ(list.post(s.qp, round), 0) << round;
    s.qp.finish_mmq(round * kListLength);
    ASSERT_TRUE(completes_only(s.cq, round)) << round;
  }
}

TEST(LongWrapOfReceives, PositionsPass2To32) {
  Script s(unheard(Format::kLegacy), {.recv_sges = 15});
  Recv request = wr::recv(0, Sges(15, {0x1000, 8, 1}));
  ibv_recv_wr* wr = link({&request, 1});
  ibv_recv_wr* refused = nullptr;
  for (uint32_t id = 0; id < (1 << 24) + 1000; ++id) {
    wr->wr_id = id;
    const int error = ibv_post_recv(s.qp, wr, &refused);
    s.qp.deliver(id * 256);
    if (error || !completes_only(s.cq, id)) FAIL() << "receive " << id;
  }
}

}  // namespace
}  // namespace mana::test

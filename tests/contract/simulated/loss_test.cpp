// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The unreliable transports under `mana-sim run --loss`.
#include <algorithm>
#include <cstring>

#include "tests/contract/device/datagram.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Lossy : public Pair {
 protected:
  static constexpr uint32_t kMessages = 300;
  static constexpr size_t kSlotBytes = kPageBytes;

  // Each message is its number and then a pattern with that seed. `route` completes its request.
  void expect_whole_messages(size_t length, size_t header_bytes,
                             const std::function<Send(Send)>& route) {
    const Buffer outbox(a.pd.get(), kMessages * kSlotBytes);
    const Buffer inbox(b.pd.get(), outbox.size());
    std::vector<Send> sends;
    for (uint64_t id = 0; id < kMessages; ++id) {
      std::memcpy(outbox.data() + id * kSlotBytes, &id, sizeof id);
      fill(outbox.bytes(id * kSlotBytes + sizeof id, length - sizeof id), id);
      sends.push_back(route(wr::send(id, {outbox.sge(id * kSlotBytes, length)})));
      b.qp.post(wr::recv(id, {inbox.sge(id * kSlotBytes, kSlotBytes)}));
    }
    a.qp.post(sends);
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, kMessages)));
    settle();

    const std::vector<ibv_wc> arrived = b.recv_cq.poll(kMessages);
    ASSERT_TRUE(match(arrived, succeeded(0, arrived.size())));
    uint64_t next = 0;
    for (const ibv_wc& wc : arrived) {
      const std::span message = inbox.bytes(wc.wr_id * kSlotBytes + header_bytes, length);
      uint64_t id = 0;
      std::memcpy(&id, message.data(), sizeof id);
      ASSERT_TRUE(wc.byte_len == header_bytes + length && id >= next) << wc << " holds " << id;
      ASSERT_TRUE(holds(message.subspan(sizeof id), id)) << wc;
      next = id + 1;
    }
    EXPECT_LT(arrived.size(), kMessages) << "nothing was lost";
    EXPECT_GT(arrived.size(), kMessages / 2);
    EXPECT_GT(next, kMessages - 20) << "the last messages all stayed away";
  }
};

TEST_F(Lossy, UcDropsWholeMessagesAndCarriesOn) {
  SKIP_BEFORE(kLinux73, "has no UC");
  reconnect({.send_depth = kMessages, .recv_depth = kMessages, .type = IBV_QPT_UC});
  expect_whole_messages(3000, 0, std::identity());
}

TEST_F(Lossy, UdDropsWholeMessagesAndCarriesOn) {
  SKIP_BEFORE(kProposed, "lacks the proposed interface for UD");
  reconnect({kMessages, kMessages, 1, 1, 0, false, IBV_QPT_UD});
  const Ah ah = make_ah(a.pd, b.qp.address().gid);
  expect_whole_messages(1000, kGrhBytes,
                        [&](Send request) { return addressed(std::move(request), ah, b.qp); });
}

}  // namespace
}  // namespace mana::test

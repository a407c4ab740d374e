// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// RC connections between libmana and Linux's software RoCE device, which shares no code with the
// adapter model. test_rxe.py makes the device and gives both ports their addresses.
#include <fstream>
#include <string>
#include <tuple>

#include "tests/support/fixture/endpoint.h"
#include "tests/support/fixture/outcomes.h"

namespace mana::test {
namespace {

enum Direction : uint8_t { kToRxe, kFromRxe };
enum Family : uint8_t { kIpv4, kIpv6 };

// Of the address that is not link-local.
uint8_t gid_index_for(const Device& device, Family family) {
  for (uint8_t index = 0;; ++index) {
    const ibv_gid gid = device.gid(1, index);
    if (family == kIpv6 ? gid.raw[0] == 0xfd : gid.raw[0] == 0 && gid.raw[10] == 0xff) return index;
  }
}

uint64_t mana_counter(const std::string& name) {
  uint64_t value = 0;
  if (std::ifstream("/sys/class/infiniband/mana_0/ports/1/hw_counters/" + name) >> value) {
    return value;
  }
  throw std::runtime_error("there is no counter " + name);
}

class Link {
 public:
  static constexpr uint32_t kDepth = 16;

  Link(Direction direction, Family family, Path path)
      : requester(direction == kToRxe ? "mana_0" : "rxe0"),
        responder(direction == kToRxe ? "rxe0" : "mana_0") {
    path.psn = 0xff'fff0;  // so that it wraps
    Path back = path;
    path.gid_index = gid_index_for(requester, family);
    back.gid_index = gid_index_for(responder, family);
    from.qp.connect_to(to.qp.address(back), path);
    to.qp.connect_to(from.qp.address(path), back);
  }

  // The request carries the pattern `id` between the same offsets of the two buffers. Each side
  // has it in two pieces.
  Send prepare(ibv_wr_opcode opcode, uint64_t id, size_t offset, size_t length) const {
    fill(source(opcode).bytes(offset, length), id);
    Send request =
        wr::any(opcode, id, halves(from.buffer, offset, length), to.buffer.remote(offset));
    request.wr.imm_data = htobe32(id);
    return request;
  }
  void post_receive(ibv_wr_opcode opcode, uint64_t id, size_t offset, size_t length) const {
    if (consumes_receive(opcode)) to.qp.post(wr::recv(id, halves(to.buffer, offset, length)));
  }
  // Of the oldest request.
  void expect_arrival(ibv_wr_opcode opcode, uint64_t id, size_t offset, size_t length) const {
    SCOPED_TRACE(testing::Message() << "opcode " << opcode << " of " << length << " bytes");
    const ibv_wc sent = from.send_cq.wait();
    ASSERT_TRUE(match({sent}, succeeded(id)));
    EXPECT_EQ(sent.opcode, completion_opcode(opcode));
    if (consumes_receive(opcode)) {
      const ibv_wc received = to.recv_cq.wait();
      ASSERT_TRUE(match({received}, succeeded(id)));
      EXPECT_EQ(received.byte_len, length);
      EXPECT_EQ(received.wc_flags & IBV_WC_WITH_IMM ? be32toh(received.imm_data) : 0,
                opcode == IBV_WR_SEND ? 0 : id);
    }
    EXPECT_TRUE(holds(target(opcode).bytes(offset, length), id));
    EXPECT_TRUE(is_blank(target(opcode).bytes(offset + length, 4)));
  }
  void clear() const {
    from.buffer.clear();
    to.buffer.clear();
  }

  Device requester;
  Device responder;
  Endpoint from{requester, Role::kRequester, {.qp = {kDepth, kDepth}}};
  Endpoint to{responder, Role::kResponder, {.qp = {kDepth, kDepth}}};

 private:
  static Sges halves(const Buffer& buffer, size_t offset, size_t length) {
    if (length < 2) return length == 0 ? Sges{} : Sges{buffer.sge(offset, length)};
    return {buffer.sge(offset, length / 2), buffer.sge(offset + length / 2, length - length / 2)};
  }
  const Buffer& source(ibv_wr_opcode opcode) const {
    return opcode == IBV_WR_RDMA_READ ? to.buffer : from.buffer;
  }
  const Buffer& target(ibv_wr_opcode opcode) const {
    return opcode == IBV_WR_RDMA_READ ? from.buffer : to.buffer;
  }
};

class Transfers : public testing::TestWithParam<std::tuple<Direction, Family, ibv_mtu>> {
 protected:
  const ibv_mtu mtu = std::get<ibv_mtu>(GetParam());
  const size_t mtu_bytes = 128 << mtu;
  const Link link{
      std::get<Direction>(GetParam()), std::get<Family>(GetParam()), {.mtu = mtu, .timeout = 16}};
};

TEST_P(Transfers, EveryOpcodeAtEveryEdgeOfTheMtu) {
  uint64_t id = 0;
  for (const ibv_wr_opcode opcode : kDataOpcodes) {
    for (const size_t length : {size_t{0}, size_t{1}, mtu_bytes - 1, mtu_bytes, mtu_bytes + 1,
                                2 * mtu_bytes, 9 * mtu_bytes + 2}) {
      link.clear();
      link.post_receive(opcode, ++id, 3, length);
      link.from.qp.post(link.prepare(opcode, id, 3, length));
      ASSERT_NO_FATAL_FAILURE(link.expect_arrival(opcode, id, 3, length));
    }
  }
}

TEST_P(Transfers, AFullQueueOfMixedOpcodes) {
  constexpr size_t kSlotBytes = Endpoint::kBufferBytes / Link::kDepth;
  for (uint64_t round = 1; round <= kDataOpcodes.size(); ++round) {
    const auto for_each_request = [&](auto action) {
      for (size_t i = 0; i < Link::kDepth && !HasFatalFailure(); ++i) {
        action(kDataOpcodes[(i * round + round) % kDataOpcodes.size()], round * 100 + i,
               i * kSlotBytes, kSlotBytes - 4 - 201 * i);
      }
    };
    link.clear();
    std::vector<Send> chain;
    for_each_request([&](auto... request) {
      link.post_receive(request...);
      chain.push_back(link.prepare(request...));
    });
    if (!HasFatalFailure()) link.from.qp.post(chain);
    for_each_request([&](auto... request) { link.expect_arrival(request...); });
  }
}

INSTANTIATE_TEST_SUITE_P(
    Rxe, Transfers,
    testing::Combine(testing::Values(kToRxe, kFromRxe), testing::Values(kIpv4, kIpv6),
                     testing::Values(IBV_MTU_256, IBV_MTU_1024, IBV_MTU_4096)));

class Waiting : public testing::TestWithParam<Direction> {};

TEST_P(Waiting, AMessageIsRetriedUntilItsReceiveIsPosted) {
  const Link link(GetParam(), kIpv4, {.timeout = 16, .min_rnr_timer = 20});
  const std::string naks = GetParam() == kToRxe ? "requester_rnr_nak" : "responder_rnr_nak";
  for (const ibv_wr_opcode opcode : kDataOpcodes) {
    if (!consumes_receive(opcode)) continue;
    const uint64_t before = mana_counter(naks);
    link.clear();
    link.from.qp.post(link.prepare(opcode, 1, 0, 3000));
    link.requester.wait_until([&] { return mana_counter(naks) >= before + 3; }, "three RNR NAKs");
    EXPECT_TRUE(is_empty(link.from.send_cq));
    link.post_receive(opcode, 1, 0, 3000);
    ASSERT_NO_FATAL_FAILURE(link.expect_arrival(opcode, 1, 0, 3000));
  }
}

INSTANTIATE_TEST_SUITE_P(Rxe, Waiting, testing::Values(kToRxe, kFromRxe));

// Each of these ends with a NAK that is sent only once, so they need a wire that loses nothing.
class Failures : public testing::TestWithParam<Direction> {
 protected:
  const Link link{GetParam(), kIpv4, {.timeout = 18, .rnr_retry = 2}};
};

TEST_P(Failures, RnrRetriesRunOut) {
  link.from.qp.post(wr::send(1));
  EXPECT_EQ(link.from.send_cq.wait().status, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST_P(Failures, AWriteBeyondTheMrIsDenied) {
  link.from.qp.post(wr::write(1, {link.from.buffer.sge(0, 8)},
                              link.to.buffer.remote(Endpoint::kBufferBytes - 4)));
  EXPECT_EQ(link.from.send_cq.wait().status, IBV_WC_REM_ACCESS_ERR);
}

INSTANTIATE_TEST_SUITE_P(Rxe, Failures, testing::Values(kToRxe, kFromRxe));

// This kernel gives libmana no key that a peer may invalidate.
TEST(InvalidationFailures, TheKeyOfAnOrdinaryMrIsRefused) {
  const Link link(kFromRxe, kIpv4, {.timeout = 18});
  link.to.qp.post(wr::recv(1));
  link.from.qp.post(wr::send_with_inv(1, {}, link.to.buffer.remote().rkey));
  EXPECT_EQ(link.from.send_cq.wait().status, IBV_WC_REM_INV_REQ_ERR);
}

// A window is the one key of a program's that rxe lets a peer invalidate.
TEST(Invalidation, ASendEndsAWindowOfRxe) {
  const Link link(kToRxe, kIpv4, {.timeout = 16});
  const Buffer memory(link.to.pd.get(), kPageBytes, kFullAccess | IBV_ACCESS_MW_BIND);
  const std::unique_ptr<ibv_mw, int (*)(ibv_mw*)> window(
      checked(ibv_alloc_mw(link.to.pd.get(), IBV_MW_TYPE_2), "ibv_alloc_mw"), ibv_dealloc_mw);
  // A window can be bound again only once it is invalid.
  for (const size_t length : {8, 3000, 8}) {
    const uint32_t key = ibv_inc_rkey(window->rkey);
    Send bind = wr::any(IBV_WR_BIND_MW, 1);
    bind.wr.bind_mw = {window.get(),
                       key,
                       {memory.mr(), memory.remote().address, kPageBytes, IBV_ACCESS_REMOTE_WRITE}};
    link.to.qp.post(bind);
    ASSERT_TRUE(yields(link.to.send_cq, succeeded(1)));
    window->rkey = key;

    fill(link.from.buffer.bytes(0, length), key);
    const Sges data{link.from.buffer.sge(0, length)};
    link.to.qp.post(wr::recv(4, {link.to.buffer.sge()}));
    link.from.qp.post(
        {wr::write(2, data, {memory.remote().address, key}), wr::send_with_inv(3, data, key)});
    ASSERT_TRUE(yields(link.from.send_cq, succeeded(2, 2)));
    // rxe sets the kernel's flag in place of IBV_WC_WITH_INV, so only the key tells.
    EXPECT_EQ(link.to.recv_cq.wait().invalidated_rkey, key);
    EXPECT_TRUE(holds(memory.bytes(0, length), key));
    EXPECT_TRUE(holds(link.to.buffer.bytes(0, length), key));
  }
}

}  // namespace
}  // namespace mana::test

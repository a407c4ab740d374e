// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <unistd.h>

#include "tests/support/extended.h"
#include "tests/support/fixture/child.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Violations : public Pair {
 protected:
  static constexpr size_t kLength = 3000;

  // Memory that `side` may not use, each for another reason.
  struct Forbidden {
    const char* why;
    ibv_sge sge;
    Remote remote;
  };

  std::vector<Forbidden> forbidden_to(const Endpoint& side, const Endpoint& other) {
    const auto at = [](const char* why, const Buffer& buffer, size_t offset) {
      return Forbidden{why, buffer.sge(offset, kLength), buffer.remote(offset)};
    };
    Buffer& gone = spare_.emplace(side.pd.get(), kLength);
    gone.deregister();
    Forbidden garbage = at("a key that never existed", side.buffer, 0);
    garbage.sge.lkey = garbage.remote.rkey = 0x7654'3210;
    return {garbage, at("a deregistered key", gone, 0), at("another PD", other.buffer, 0),
            at("one byte past the end", side.buffer, side.buffer.size() - kLength + 1),
            at("one byte before the start", side.buffer, SIZE_MAX)};
  }

  void expect_failure(const Send& request, ibv_wc_status status) const {
    a.qp.post({request.unsignaled(), wr::write(request.wr.wr_id + 1)});
    EXPECT_TRUE(
        yields(a.send_cq, failed(request.wr.wr_id, status) + flushed(request.wr.wr_id + 1)));
    EXPECT_EQ(a.qp.state(), IBV_QPS_ERR);
  }

  void expect_responder_unaffected() {
    settle();
    EXPECT_TRUE(is_empty(b.recv_cq));
    EXPECT_EQ(b.qp.state(), IBV_QPS_RTS);
  }

  void expect_responder_fatal() {
    wait_for_fatal(b.qp);
    EXPECT_EQ(b.qp.state(), IBV_QPS_ERR);
  }

  // The request would change one of the buffers if it were allowed.
  void expect_remote_failure(ibv_wr_opcode opcode, Remote remote, ibv_wc_status status) {
    SCOPED_TRACE(to_string(opcode));
    const Buffer near(a.pd.get(), kLength);
    near.fill(1);
    if (consumes_receive(opcode)) b.qp.post(wr::recv(1));
    expect_failure(wr::any(opcode, 1, {near.sge()}, remote), status);
    if (consumes_receive(opcode))
      EXPECT_NE(b.recv_cq.wait().status, IBV_WC_SUCCESS);
    else
      expect_responder_fatal();
    EXPECT_TRUE(near.holds(1) && a.buffer.is_blank() && b.buffer.is_blank());
  }

 private:
  std::optional<Buffer> spare_;
};

TEST_F(Violations, V59_BadLocalMemoryIsALocalProtectionError) {
  for (const Forbidden& memory : forbidden_to(a, b)) {
    for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
      SCOPED_TRACE(to_string(opcode) + " with " + memory.why);
      reconnect();
      Send request = prepare(opcode, 1, 0);
      request.sges = {memory.sge};
      expect_failure(request, IBV_WC_LOC_PROT_ERR);
      expect_responder_unaffected();
    }
  }
}

TEST_F(Violations, V59_AReadNeedsAWritableTargetButASendDoesNot) {
  const Buffer read_only(a.pd.get(), kLength, 0);
  a.qp.post(wr::write(0, {read_only.sge()}, b.buffer.remote()));
  ASSERT_TRUE(yields(a.send_cq, succeeded(0)));
  b.buffer.fill(1);
  expect_failure(wr::read(1, {read_only.sge()}, b.buffer.remote()), IBV_WC_LOC_PROT_ERR);
  expect_responder_unaffected();
  EXPECT_TRUE(read_only.is_blank());
}

// No key of an ordinary PD can be invalidated.
TEST_F(Violations, V52_AnInvalidationOfABadKeyFailsInItsTurn) {
  const QpOptions options{.send_ops = kRcSendOps | IBV_QP_EX_WITH_LOCAL_INV};
  if (!(device.attributes().device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS) &&
      qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, options)) == EOPNOTSUPP) {
    GTEST_SKIP() << "this QP has no LOCAL_INV, and the device does not promise it";
  }
  for (const uint32_t key : {0x77'7700U, a.buffer.remote().rkey}) {
    for (const bool builders : {false, true}) {
      a.renew(options);
      b.renew({});
      connect(a.qp, b.qp);
      const std::vector<Send> list{wr::send(0), wr::send(1), wr::local_inv(2, key).unsignaled(),
                                   wr::send(3)};
      builders ? post_batch(a.qp, list) : a.qp.post(list);
      settle();
      b.qp.post(repeat(wr::recv(0), 3));
      EXPECT_TRUE(yields(a.send_cq, succeeded(0, 2) + failed(2, IBV_WC_LOC_PROT_ERR) + flushed(3)));
      EXPECT_TRUE(yields(b.recv_cq, succeeded(0, 2)));
      expect_responder_unaffected();
    }
  }
}

TEST_F(Violations, V60_BadRemoteMemoryIsARemoteAccessError) {
  for (const Forbidden& memory : forbidden_to(b, a)) {
    SCOPED_TRACE(memory.why);
    for (const auto opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ}) {
      reconnect();
      expect_remote_failure(opcode, memory.remote, IBV_WC_REM_ACCESS_ERR);
    }
  }
}

TEST_F(Violations, V60_TheReceiveOfAWriteWithABadKeyGetsALocalError) {
  for (const Forbidden& memory : forbidden_to(b, a)) {
    reconnect();
    b.qp.post({wr::recv(1), wr::recv(2)});
    a.qp.post(wr::write_with_imm(1, {a.buffer.sge(0, kLength)}, memory.remote, 7));
    EXPECT_TRUE(yields(b.recv_cq, failed(1, IBV_WC_LOC_ACCESS_ERR) + flushed(2))) << memory.why;
  }
}

TEST_F(Violations, V60_AMissingRightOfTheRegionIsARemoteAccessError) {
  const Buffer unwritable(b.pd.get(), kLength, kFullAccess & ~IBV_ACCESS_REMOTE_WRITE);
  expect_remote_failure(IBV_WR_RDMA_WRITE, unwritable.remote(), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(unwritable.is_blank());

  reconnect();
  const Buffer unreadable(b.pd.get(), kLength, kFullAccess & ~IBV_ACCESS_REMOTE_READ);
  expect_remote_failure(IBV_WR_RDMA_READ, unreadable.remote(), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Violations, V61_AnOperationThatTheQpDoesNotAllowIsARemoteOperationError) {
  SKIP_BEFORE(kLegacy, "drops a QP's access flags");
  reconnect({}, {.access = IBV_ACCESS_REMOTE_READ});
  expect_remote_failure(IBV_WR_RDMA_WRITE, b.buffer.remote(), IBV_WC_REM_OP_ERR);
  reconnect({}, {.access = IBV_ACCESS_REMOTE_WRITE});
  expect_remote_failure(IBV_WR_RDMA_READ, b.buffer.remote(), IBV_WC_REM_OP_ERR);
}

TEST_F(Violations, V62_AShortReceiveFailsBothSides) {
  for (const size_t room : {size_t{0}, size_t{1024}, kLength - 1}) {
    reconnect();
    a.buffer.fill(1);
    b.qp.post({wr::recv(1, {b.buffer.sge(0, room)}), wr::recv(2)});
    expect_failure(wr::send(1, {a.buffer.sge(0, kLength)}), IBV_WC_REM_OP_ERR);
    EXPECT_TRUE(yields(b.recv_cq, failed(1, IBV_WC_LOC_LEN_ERR) + flushed(2))) << room;
    EXPECT_TRUE(is_blank(b.buffer.bytes(room))) << room;
  }
}

TEST_F(Violations, V63_AReceiveIntoBadMemoryFailsBothSides) {
  const Buffer read_only(b.pd.get(), kLength, 0);
  const Buffer message(a.pd.get(), kLength);
  message.fill(1);
  std::vector<Forbidden> cases = forbidden_to(b, a);
  cases.push_back({"no right to write", read_only.sge()});
  for (const Forbidden& memory : cases) {
    SCOPED_TRACE(memory.why);
    reconnect();
    b.qp.post({wr::recv(1, {memory.sge}), wr::recv(2)});
    expect_failure(wr::send(1, {message.sge()}), IBV_WC_REM_OP_ERR);
    EXPECT_TRUE(yields(b.recv_cq, failed(1, IBV_WC_LOC_PROT_ERR) + flushed(2)));
    EXPECT_TRUE(read_only.is_blank() && a.buffer.is_blank());
  }
}

TEST_F(Violations, V64_WithoutAReceiveTheRetriesRunOut) {
  for (const uint8_t retries : {0, 1, 6}) {
    for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM}) {
      reconnect({}, {.rnr_retry = retries});
      expect_failure(wr::any(opcode, 1), IBV_WC_RNR_RETRY_EXC_ERR);
      expect_responder_unaffected();
    }
  }
}

TEST_F(Violations, V64_SevenRetriesForEverAndALateReceiveGetsTheMessageOnce) {
  reconnect({}, {.rnr_retry = 7, .min_rnr_timer = 1});
  a.buffer.fill(1);
  a.qp.post(wr::send(1, {a.buffer.sge()}));
  usleep(20'000);  // far more than seven retries
  ASSERT_TRUE(is_empty(a.send_cq));
  b.qp.post(repeat(wr::recv(1, {b.buffer.sge()}), 2));
  EXPECT_TRUE(yields(a.send_cq, succeeded(1)));
  settle();
  EXPECT_TRUE(yields(b.recv_cq, succeeded(1)));
  EXPECT_TRUE(b.buffer.holds(1));
}

TEST_F(Violations, V65_APeerThatDoesNotAnswerExhaustsTheRetries) {
  const std::function<void()> silencers[] = {[&] { b.qp.destroy(); },
                                             [&] { b.qp.move_to(IBV_QPS_ERR); },
                                             [&] { b.qp.move_to(IBV_QPS_RESET); },
                                             [&] {
                                               b.qp.move_to(IBV_QPS_RESET);
                                               b.qp.modify(to_init({}));
                                             }};
  for (const auto& silence : silencers) {
    reconnect({}, kImpatient);
    silence();
    expect_failure(wr::write(1), IBV_WC_RETRY_EXC_ERR);
  }
}

TEST_F(Violations, V65_AKilledPeerExhaustsTheRetries) {
  a.renew({});
  Child peer([](const Line& parent) {
    const Device own;
    const Endpoint side(own, Role::kResponder);
    side.qp.connect_to(parent.hear<Address>());
    parent.say(side.qp.address());
    pause();
  });
  peer.say(a.qp.address());
  a.qp.connect_to(peer.hear<Address>(), {.retry_count = 1});
  a.qp.post(wr::write(0));
  ASSERT_TRUE(yields(a.send_cq, succeeded(0)));

  peer.kill();
  settle();
  expect_failure(wr::write(1), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Violations, V65_ATimeoutOfZeroWaitsForEver) {
  SKIP_BEFORE(kLegacy, "drops a QP's timeout");
  reconnect({}, {.timeout = 0, .retry_count = 0});
  b.qp.destroy();
  a.qp.post(wr::write(1));
  usleep(100'000);  // longer than the usual timeout
  settle();
  EXPECT_TRUE(is_empty(a.send_cq));
}

TEST_F(Violations, V79_AKeyThatCannotBeInvalidatedFailsTheReceive) {
  for (const uint32_t key : {0x7654'3210U, b.buffer.remote().rkey}) {
    reconnect();
    b.qp.post(wr::recv(1));
    expect_failure(wr::send_with_inv(1, {}, key), IBV_WC_REM_OP_ERR);
    EXPECT_NE(b.recv_cq.wait().status, IBV_WC_SUCCESS);
  }
  reconnect();
  a.qp.post(prepare(IBV_WR_RDMA_WRITE, 2, 8));
  EXPECT_TRUE(yields(a.send_cq, succeeded(2))) << "an ordinary region keeps its key";
}

TEST_F(Violations, V91_QpFatalNamesTheQpWhichThenFlushes) {
  const Endpoint bystander(device, Role::kResponder);
  bystander.qp.connect_to(bystander.qp.address());
  b.qp.post(wr::send(1));
  a.qp.post(wr::write(0, {a.buffer.sge(0, 8)}, b.buffer.remote(b.buffer.size())));

  expect_responder_fatal();  // from the event alone: none of its CQs has been polled
  EXPECT_TRUE(yields(b.send_cq, flushed(1)));
  b.qp.post(wr::recv(2));
  EXPECT_TRUE(yields(b.recv_cq, flushed(2)));
  EXPECT_TRUE(carries_traffic(bystander, bystander));
}

}  // namespace
}  // namespace mana::test

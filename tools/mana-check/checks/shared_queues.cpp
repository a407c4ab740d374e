// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Shared receive queues, which libmana keeps in software. The leader sends, and the other side
// receives through its SRQ.
#include "tools/mana-check/checks/catalogue.h"

namespace mana::check {
namespace {

// Apart, so that expect_arrived() finds the byte behind each untouched.
std::vector<Extent> spaced_row(uint32_t count, uint32_t length) {
  std::vector<Extent> extents = row(count, length + 1);
  for (Extent& extent : extents) --extent.length;
  return extents;
}

void send_or_receive(const Side& side, Extent extent) {
  if (side.leads) {
    side.post({side.request(IBV_WR_SEND, extent)});
    side.expect(side.send_cq(), extent.offset);
  } else {
    const ibv_wc completion = side.expect(side.recv_cq(), extent.offset);
    require(completion.qp_num == side.qp()->qp_num, "the completion names another QP");
    require(completion.byte_len == extent.length, "byte_len is wrong");
    side.expect_arrived(extent);
  }
}

void check_sharing(Side& side) {
  const std::vector<Extent> buffers = spaced_row(3, 5000);
  side.open({.shares_receives = true});
  if (!side.leads) side.post_receives(buffers);
  for (const Extent& buffer : buffers) {
    side.open_another_qp();
    send_or_receive(side, buffer);
  }
}

// The messages are three times what a QP can stage, so the adapter must answer some with RNR.
void check_burst(Side& side) {
  constexpr uint32_t kCount = 24;
  const std::vector<Extent> buffers = spaced_row(kCount, 64'000);
  side.open({.depth = kCount, .memory_bytes = kCount << 16, .shares_receives = true});
  if (!side.leads) side.post_receives(buffers);
  side.meet();
  if (side.leads) {
    side.post(requests(side, IBV_WR_SEND, buffers));
  } else {
    settle();
  }
  for (const Extent buffer : buffers) {
    side.expect(side.leads ? side.send_cq() : side.recv_cq(), buffer.offset);
    if (!side.leads) side.expect_arrived(buffer);
  }
}

void check_late_buffer(Side& side) {
  const std::vector<Extent> buffers = spaced_row(2, 64);
  side.open({.shares_receives = true});
  if (!side.leads) side.post_receives({buffers[0]});
  send_or_receive(side, buffers[0]);
  side.meet();
  if (side.leads) {
    side.post({side.request(IBV_WR_SEND, buffers[1])});
    side.meet();
    side.expect(side.send_cq(), buffers[1].offset);
    return;
  }
  side.meet();
  settle();
  succeed(ibv_req_notify_cq(side.recv_cq(), 0), "ibv_req_notify_cq");
  require(!side.poll(side.recv_cq()), "a message completed without a buffer");
  side.post_receives({buffers[1]});
  side.expect_event(side.recv_cq());
  send_or_receive(side, buffers[1]);
}

void check_events(Side& side) {
  const std::vector<Extent> buffers = spaced_row(3, 64);
  const auto has_seen = [&](ibv_event_type type) {
    side.read_async_events();
    return (side.seen().events >> type & 1) != 0;
  };
  side.open({.shares_receives = true});
  if (!side.leads) {
    side.post_receives(buffers);
    ibv_srq_attr attr{.srq_limit = 2};
    succeed(ibv_modify_srq(side.qp()->srq, &attr, IBV_SRQ_LIMIT), "ibv_modify_srq");
  }
  side.meet();
  send_or_receive(side, buffers[0]);
  require(!has_seen(IBV_EVENT_SRQ_LIMIT_REACHED), "SRQ_LIMIT_REACHED came too early");
  side.meet();
  send_or_receive(side, buffers[1]);
  side.meet();
  if (side.leads) return;
  side.wait_until([&] { return has_seen(IBV_EVENT_SRQ_LIMIT_REACHED); }, "SRQ_LIMIT_REACHED");
  side.move_to(IBV_QPS_ERR);
  side.wait_until([&] { return has_seen(IBV_EVENT_QP_LAST_WQE_REACHED); }, "LAST_WQE_REACHED");
  require(!side.poll(side.recv_cq()), "the failed QP took a buffer from the SRQ");
}

}  // namespace

std::span<const Check> shared_queue_checks() {
  static constexpr Check kChecks[] = {
      {"srq", kSrq, check_sharing, "several QPs take an SRQ's buffers in order"},
      {"srq-burst", kSrq, check_burst, "a burst into an SRQ waits for the receiver's polls"},
      {"srq-wake-up", kSrq, check_late_buffer, "a buffer for a waiting message wakes a sleeper"},
      {"srq-events", kSrq, check_events, "SRQ_LIMIT_REACHED and LAST_WQE_REACHED arrive"}};
  return kChecks;
}

}  // namespace mana::check

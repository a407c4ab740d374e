// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What verbs promises of completions, flushing and waking, from any provider.
#include <fmt/format.h>

#include <cstring>

#include "tools/mana-check/checks/catalogue.h"

namespace mana::check {
namespace {

void expect_flushed(const Side& side, ibv_cq* cq, const std::vector<Extent>& extents) {
  for (const Extent extent : extents) side.expect(cq, extent.offset, IBV_WC_WR_FLUSH_ERR);
}

void check_wake_up(Side& side) {
  side.open();
  ibv_cq* cq = side.leads ? side.send_cq() : side.recv_cq();
  for (const Extent extent : row(3)) {
    succeed(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
    require(!side.poll(cq), "there is a completion too many");
    side.meet();
    if (side.leads) {
      side.post({side.request(IBV_WR_SEND, extent)});
    } else {
      side.post_receives({extent});
    }
    side.expect_event(cq);
    side.expect(cq, extent.offset);
  }
}

// The SENDs cannot finish, since the other side posts no receive.
void check_flush(Side& side) {
  side.open();
  if (!side.leads) return;
  side.post_receives(row(4));
  side.post(requests(side, IBV_WR_SEND, row(4)));
  side.move_to(IBV_QPS_ERR);
  expect_flushed(side, side.send_cq(), row(4));
  expect_flushed(side, side.recv_cq(), row(4));
}

void check_drain(Side& side) {
  side.open();
  if (!side.leads) return;
  side.move_to(IBV_QPS_ERR);
  side.post({side.request(IBV_WR_SEND)});
  side.post_receives(row(1));
  expect_flushed(side, side.send_cq(), row(1));
  expect_flushed(side, side.recv_cq(), row(1));
}

void check_remote_error(Side& side) {
  side.open();
  if (!side.leads) return;
  side.post_receives(row(2));
  side.post({bad_remote_request(side), side.request(IBV_WR_SEND)});
  expect_failure(side, IBV_WC_REM_ACCESS_ERR);
  expect_flushed(side, side.send_cq(), row(1));
  expect_flushed(side, side.recv_cq(), row(2));
}

void check_query(Side& side) {
  side.open();
  ibv_qp_attr attr{};
  ibv_qp_init_attr init_attr{};
  succeed(ibv_query_qp(side.qp(), &attr, IBV_QP_STATE | IBV_QP_PATH_MTU, &init_attr),
          "ibv_query_qp");
  require(attr.qp_state == IBV_QPS_RTS && attr.path_mtu == side.terms.mtu,
          "the state or the MTU is not what was set");
}

// A doorbell counts its receives in 8 bits.
void check_receive_list(Side& side) {
  const std::vector<Extent> extents = row(256);
  side.open({.depth = 256});
  if (side.leads) {
    side.post(requests(side, IBV_WR_SEND, extents));
    for (const Extent extent : extents) side.expect(side.send_cq(), extent.offset);
  } else {
    side.post_receives(extents);
    for (const Extent extent : extents) side.expect(side.recv_cq(), extent.offset);
    side.expect_arrived({0, extents.back().offset + extents.back().length});
  }
}

// Several WRITEs finish together and are polled singly. Then one SEND of several gets a receive.
void check_no_waiting(Side& side) {
  constexpr size_t kWrites = 6;
  const std::vector<Extent> extents = row(16);
  side.open();
  if (!side.leads) {
    side.wait_until([&] { return !side.is_untouched(extents[kWrites - 1]); }, "the last WRITE");
    side.meet();
    side.meet();
    side.post_receives({extents[kWrites]});
    side.expect(side.recv_cq(), extents[kWrites].offset);
    return;
  }
  std::vector<Request> list = requests(side, IBV_WR_SEND, extents);
  for (size_t at = 0; at < kWrites; ++at) list[at].wr.opcode = IBV_WR_RDMA_WRITE;
  side.post(list);
  side.meet();
  settle();
  for (size_t at = 0; at < kWrites; ++at) side.expect(side.send_cq(), extents[at].offset);
  // A surplus report, still unread when the SEND finishes, could cover it by luck.
  settle();
  require(!side.poll(side.send_cq()), "a SEND completed without a receive");
  side.meet();
  side.expect(side.send_cq(), extents[kWrites].offset);
}

void check_read_length(Side& side) {
  side.open();
  if (!side.leads) return;
  side.post({side.request(IBV_WR_RDMA_READ, {0, 777})});
  const uint32_t length = side.expect(side.send_cq(), 0).byte_len;
  require(length == 777, fmt::format("byte_len is {} after a READ of 777 bytes", length));
}

// READs need room in a second ring, which may be the first to fill. Only polling makes room.
void check_full_queue(Side& side) {
  side.open({.depth = 256});
  if (!side.leads) return;
  int error = 0;
  uint32_t posted = 0;
  for (; !error && posted <= side.granted().max_send_wr; ++posted) {
    error = side.try_post({side.request(IBV_WR_RDMA_READ)});
  }
  require(error == ENOMEM, fmt::format("READ number {} gave '{}'", posted, strerror(error)));
}

void check_reset(Side& side) {
  side.open();
  if (side.leads) {
    side.post({side.request(IBV_WR_SEND, {64})});
    side.expect(side.send_cq(), 64);
  } else {
    side.post_receives({{64}});
  }
  side.reconnect();
  if (!side.leads) {
    side.post_receives({{}});
    require(!side.poll(side.recv_cq()), "a receive completed though nothing was sent");
  }
  side.meet();
  if (side.leads) {
    side.post({side.request(IBV_WR_SEND)});
    side.expect(side.send_cq(), 0);
  } else {
    side.expect(side.recv_cq(), 0);
    side.expect_arrived({});
  }
}

}  // namespace

std::span<const Check> contract_checks() {
  static constexpr Check kChecks[] = {
      {"wake-up", kRc, check_wake_up, "a completion wakes an armed CQ"},
      {"flush", kRc, check_flush, "a move to ERR flushes both queues"},
      {"drain", kRc, check_drain, "requests posted in ERR are flushed"},
      {"remote-error", kRc, check_remote_error, "a refused WRITE fails and flushes the QP"},
      {"query", kRc, check_query, "ibv_query_qp tells what was set"},
      {"receive-list", kRc, check_receive_list, "a list of 256 receives is posted whole"},
      {"no-waiting", kRc, check_no_waiting, "a completion does not wait for later ones"},
      {"read-length", kRc, check_read_length, "a READ's completion has its length"},
      {"full-queue", kRc, check_full_queue, "a full send queue gives ENOMEM"},
      {"reset", kRc, check_reset, "RESET drops unpolled completions"}};
  return kChecks;
}

}  // namespace mana::check

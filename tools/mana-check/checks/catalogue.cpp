// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/checks/catalogue.h"

#include <arpa/inet.h>
#include <fmt/format.h>

namespace mana::check {
namespace {

constexpr uint32_t kBadRequestOffset = 128 << 10;

void expect_opcode(const ibv_wc& completion, ibv_wc_opcode opcode) {
  require(completion.opcode == opcode, fmt::format("the completion's opcode is {}, not {}",
                                                   int{completion.opcode}, int{opcode}));
}

void expect_receive(const Side& side, ibv_wr_opcode opcode, Extent extent) {
  const ibv_wc completion = side.expect(side.recv_cq(), extent.offset);
  expect_opcode(completion,
                opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
  require(completion.byte_len == extent.length,
          fmt::format("byte_len is {}, not {}", completion.byte_len, extent.length));
  const bool has_immediate = completion.wc_flags & IBV_WC_WITH_IMM;
  require(has_immediate == (opcode != IBV_WR_SEND), "IBV_WC_WITH_IMM is wrong");
  require(!has_immediate || ntohl(completion.imm_data) == Side::kImmediate,
          fmt::format("the immediate arrived as {:#x}", ntohl(completion.imm_data)));
}

}  // namespace

const std::vector<Check>& all_checks() {
  static const std::vector<Check> checks = [] {
    std::vector<Check> all;
    for (const auto group : {opcode_checks(), datagram_checks(), shared_queue_checks(),
                             registration_checks(), contract_checks(), assumption_checks()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }();
  return checks;
}

void transfer(Side& side, ibv_wr_opcode opcode, Extent extent) {
  const bool reads = opcode == IBV_WR_RDMA_READ;
  const bool sends = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
  const bool is_received = sends || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  if (!side.leads && is_received) side.post_receives({extent});
  side.meet();
  if (side.leads) {
    side.post({side.request(opcode, extent)});
    expect_opcode(side.expect(side.send_cq(), extent.offset),
                  reads ? IBV_WC_RDMA_READ : (sends ? IBV_WC_SEND : IBV_WC_RDMA_WRITE));
  }
  side.meet();
  if (side.leads != reads) return;
  if (is_received) expect_receive(side, opcode, extent);
  // Nothing announces a WRITE to its target.
  const Extent last{extent.offset + extent.length - 1, 1};
  side.wait_until([&] { return !side.is_untouched(last); }, "the message's last byte");
  side.expect_arrived(extent);
}

std::vector<Request> requests(const Side& side, ibv_wr_opcode opcode,
                              const std::vector<Extent>& extents) {
  std::vector<Request> list;
  list.reserve(extents.size());
  for (const Extent extent : extents) list.push_back(side.request(opcode, extent));
  return list;
}

Request bad_local_request(const Side& side) {
  Request request = side.request(IBV_WR_RDMA_WRITE, {kBadRequestOffset});
  request.sges[0].addr += side.mr()->length;
  return request;
}

Request bad_remote_request(const Side& side) {
  Request request = side.request(IBV_WR_RDMA_WRITE, {kBadRequestOffset});
  request.wr.wr.rdma.remote_addr += side.mr()->length;
  return request;
}

void expect_failure(Side& side, ibv_wc_status status) {
  const ibv_wc completion = side.next(side.send_cq());
  require(completion.wr_id == kBadRequestOffset, "another request completed first");
  if (completion.status == IBV_WC_WR_FLUSH_ERR) {
    side.note = "the firmware writes no error CQEs, so errors show as flushes";
    return;
  }
  require(completion.status == status,
          fmt::format("the bad request ended with '{}' (vendor code {:#x})",
                      ibv_wc_status_str(completion.status), completion.vendor_err));
}

}  // namespace mana::check

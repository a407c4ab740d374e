// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/requests.h"

#include <utility>

namespace mana::test {
namespace {

template <class Request>
auto* link_requests(std::span<Request> chain) {
  decltype(Request::wr)* next = nullptr;
  for (auto request = chain.rbegin(); request != chain.rend(); ++request) {
    request->wr.next = std::exchange(next, &request->wr);
    request->wr.sg_list = request->sges.empty() ? nullptr : request->sges.data();
    request->wr.num_sge = static_cast<int>(request->sges.size());
  }
  return next;
}

}  // namespace

Send Send::signaled(bool wanted) const {
  Send copy = with_flags(IBV_SEND_SIGNALED);
  if (!wanted) copy.wr.send_flags &= ~unsigned{IBV_SEND_SIGNALED};
  return copy;
}

Send Send::with_flags(unsigned flags) const {
  Send copy = *this;
  copy.wr.send_flags |= flags;
  return copy;
}

ibv_send_wr* link(std::span<Send> chain) {
  return link_requests(chain);
}

ibv_recv_wr* link(std::span<Recv> chain) {
  return link_requests(chain);
}

bool consumes_receive(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_RDMA_WRITE_WITH_IMM || completion_opcode(opcode) == IBV_WC_SEND;
}

ibv_wc_opcode completion_opcode(ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return IBV_WC_RDMA_WRITE;
    case IBV_WR_RDMA_READ:
      return IBV_WC_RDMA_READ;
    case IBV_WR_LOCAL_INV:
      return IBV_WC_LOCAL_INV;
    default:
      return IBV_WC_SEND;
  }
}

namespace wr {

Send any(ibv_wr_opcode opcode, uint64_t id, Sges sges, Remote remote) {
  Send request{{.wr_id = id, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED}, std::move(sges)};
  request.wr.wr.rdma = {remote.address, remote.rkey};
  return request;
}

Send send(uint64_t id, Sges sges) {
  return any(IBV_WR_SEND, id, std::move(sges));
}

Send send_with_imm(uint64_t id, Sges sges, __be32 immediate) {
  Send request = any(IBV_WR_SEND_WITH_IMM, id, std::move(sges));
  request.wr.imm_data = immediate;
  return request;
}

Send send_with_inv(uint64_t id, Sges sges, uint32_t rkey) {
  Send request = any(IBV_WR_SEND_WITH_INV, id, std::move(sges));
  request.wr.invalidate_rkey = rkey;
  return request;
}

Send write(uint64_t id, Sges sges, Remote target) {
  return any(IBV_WR_RDMA_WRITE, id, std::move(sges), target);
}

Send write_with_imm(uint64_t id, Sges sges, Remote target, __be32 immediate) {
  Send request = any(IBV_WR_RDMA_WRITE_WITH_IMM, id, std::move(sges), target);
  request.wr.imm_data = immediate;
  return request;
}

Send read(uint64_t id, Sges sges, Remote source) {
  return any(IBV_WR_RDMA_READ, id, std::move(sges), source);
}

Send local_inv(uint64_t id, uint32_t rkey) {
  Send request = any(IBV_WR_LOCAL_INV, id, {});
  request.wr.invalidate_rkey = rkey;
  return request;
}

Recv recv(uint64_t id, Sges sges) {
  return {{.wr_id = id}, std::move(sges)};
}

}  // namespace wr
}  // namespace mana::test

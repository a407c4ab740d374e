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

Send make_send(uint64_t id, ibv_wr_opcode opcode, Sges sges, Remote remote = {}) {
  Send send{{.wr_id = id, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED}, std::move(sges)};
  send.wr.wr.rdma = {remote.address, remote.rkey};
  return send;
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

namespace wr {

Send send(uint64_t id, Sges sges) {
  return make_send(id, IBV_WR_SEND, std::move(sges));
}

Send send_with_imm(uint64_t id, Sges sges, __be32 immediate) {
  Send request = make_send(id, IBV_WR_SEND_WITH_IMM, std::move(sges));
  request.wr.imm_data = immediate;
  return request;
}

Send send_with_inv(uint64_t id, Sges sges, uint32_t rkey) {
  Send request = make_send(id, IBV_WR_SEND_WITH_INV, std::move(sges));
  request.wr.invalidate_rkey = rkey;
  return request;
}

Send write(uint64_t id, Sges sges, Remote target) {
  return make_send(id, IBV_WR_RDMA_WRITE, std::move(sges), target);
}

Send write_with_imm(uint64_t id, Sges sges, Remote target, __be32 immediate) {
  Send request = make_send(id, IBV_WR_RDMA_WRITE_WITH_IMM, std::move(sges), target);
  request.wr.imm_data = immediate;
  return request;
}

Send read(uint64_t id, Sges sges, Remote source) {
  return make_send(id, IBV_WR_RDMA_READ, std::move(sges), source);
}

Send local_inv(uint64_t id, uint32_t rkey) {
  Send request = make_send(id, IBV_WR_LOCAL_INV, {});
  request.wr.invalidate_rkey = rkey;
  return request;
}

Recv recv(uint64_t id, Sges sges) {
  return {{.wr_id = id}, std::move(sges)};
}

}  // namespace wr
}  // namespace mana::test

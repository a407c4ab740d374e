// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Work requests that own their scatter lists. A Send is signaled unless told otherwise.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

#include "tests/support/buffer.h"

namespace mana::test {

using Sges = std::vector<ibv_sge>;

struct Send {
  ibv_send_wr wr{};
  Sges sges;

  Send unsignaled() const { return signaled(false); }
  Send signaled(bool wanted) const;
  Send fenced() const { return with_flags(IBV_SEND_FENCE); }
  Send solicited() const { return with_flags(IBV_SEND_SOLICITED); }
  Send inlined() const { return with_flags(IBV_SEND_INLINE); }
  Send with_flags(unsigned flags) const;
};

struct Recv {
  ibv_recv_wr wr{};
  Sges sges;
};

// Ties the requests to their lists and to each other, and returns the first.
ibv_send_wr* link(std::span<Send> chain);
ibv_recv_wr* link(std::span<Recv> chain);

struct Posted {
  int error;
  size_t accepted;  // the requests ahead of bad_wr
};

template <class Request, class Queue, class Post>
Posted post_chain(Queue* queue, std::span<Request> chain, Post post) {
  decltype(Request::wr)* bad = nullptr;
  const int error = post(queue, link(chain), &bad);
  if (!error) return {0, chain.size()};
  const auto refused = std::ranges::find(chain, bad, [](Request& request) { return &request.wr; });
  if (refused == chain.end()) throw std::runtime_error("bad_wr points outside the chain");
  return {error, static_cast<size_t>(refused - chain.begin())};
}

inline constexpr std::array kDataOpcodes{IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                                         IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ};

bool consumes_receive(ibv_wr_opcode opcode);
ibv_wc_opcode completion_opcode(ibv_wr_opcode opcode);

namespace wr {

Send any(ibv_wr_opcode opcode, uint64_t id, Sges sges = {}, Remote remote = {});
Send send(uint64_t id, Sges sges = {});
Send send_with_imm(uint64_t id, Sges sges, __be32 immediate);
Send send_with_inv(uint64_t id, Sges sges, uint32_t rkey);
Send write(uint64_t id, Sges sges = {}, Remote target = {});
Send write_with_imm(uint64_t id, Sges sges, Remote target, __be32 immediate);
Send read(uint64_t id, Sges sges = {}, Remote source = {});
Send local_inv(uint64_t id, uint32_t rkey);
Recv recv(uint64_t id, Sges sges = {});

}  // namespace wr
}  // namespace mana::test

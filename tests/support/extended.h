// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The same requests and completions through ibv_wr_* and ibv_cq_ex.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "tests/support/cq.h"
#include "tests/support/requests.h"

namespace mana::test {

inline constexpr uint64_t kUcSendOps = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
                                       IBV_QP_EX_WITH_RDMA_WRITE |
                                       IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
inline constexpr uint64_t kRcSendOps =
    kUcSendOps | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_SEND_WITH_INV;

// One request, between ibv_wr_start and ibv_wr_complete.
void build(ibv_qp_ex* qp, const Send& request);
// A whole batch; returns what ibv_wr_complete does.
[[nodiscard]] int try_post_batch(ibv_qp* qp, const std::vector<Send>& batch);
void post_batch(ibv_qp* qp, const std::vector<Send>& batch);

// `flags` are IBV_CREATE_CQ_ATTR_*. Every standard field can be read.
Cq make_extended_cq(const Device& device, int depth, ibv_comp_channel* channel = nullptr,
                    uint32_t flags = 0);
inline ibv_cq_ex* as_extended(ibv_cq* cq) {
  return reinterpret_cast<ibv_cq_ex*>(cq);
}

// The current completion of a poll batch.
ibv_wc read_completion(ibv_cq_ex* cq);
// A poll batch that lasts as long as the object. It is null if the CQ had no completion.
struct BatchEnder {
  void operator()(ibv_cq_ex* cq) const { ibv_end_poll(cq); }
};
using OpenBatch = std::unique_ptr<ibv_cq_ex, BatchEnder>;
OpenBatch try_start_batch(ibv_cq* cq);
OpenBatch start_batch(const Device& device, ibv_cq* cq);
// Moves on to the next completion, if there is one.
bool advance(const OpenBatch& batch);
// One batch from ibv_start_poll to ibv_end_poll, of at least one attempt.
std::vector<ibv_wc> poll_batch(ibv_cq* cq, size_t most = 64);

}  // namespace mana::test

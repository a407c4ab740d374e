// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/posting.h"

#include <infiniband/manadv.h>

#include "tests/support/extended.h"

namespace mana::test::fault {
namespace {

ibv_qp_ex* build_batch(ibv_qp* plain, std::span<Request* const> requests) {
  ibv_qp_ex* qp = checked(ibv_qp_to_qp_ex(plain), "ibv_qp_to_qp_ex");
  ibv_wr_start(qp);
  for (const Request* request : requests) {
    const ibv_send_wr& wr = request->send.wr;
    if (wr.opcode == MANADV_WR_REG_FMR) {
      qp->wr_id = wr.wr_id;
      qp->wr_flags = wr.send_flags;
      manadv_wr_reg_fmr(qp, reinterpret_cast<manadv_fmr*>(wr.wr.rdma.remote_addr));
    } else {
      build(qp, request->send);
    }
  }
  return qp;
}

}  // namespace

// The provider gets copies, which are freed as the call returns.
Posted post_list(const Qp& qp, std::span<Request* const> requests) {
  std::vector<Send> chain;
  chain.reserve(requests.size());
  for (const Request* request : requests) chain.push_back(request->send);
  return qp.try_post(std::move(chain));
}

int post_batch(ibv_qp* qp, std::span<Request* const> requests) {
  return ibv_wr_complete(build_batch(qp, requests));
}

void abort_batch(ibv_qp* qp, std::span<Request* const> requests) {
  ibv_wr_abort(build_batch(qp, requests));
}

}  // namespace mana::test::fault

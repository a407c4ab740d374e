// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/srq.h"

#include <utility>

namespace mana::test {

Srq::Srq(ibv_pd* pd, uint32_t depth, uint32_t sges) {
  ibv_srq_init_attr init{.attr = {.max_wr = depth, .max_sge = sges}};
  srq_.reset(checked(ibv_create_srq(pd, &init), "ibv_create_srq"));
  granted_ = init.attr;
}

ibv_srq_attr Srq::query() const {
  ibv_srq_attr attr{};
  check(ibv_query_srq(get(), &attr), "ibv_query_srq");
  return attr;
}

int Srq::try_modify(ibv_srq_attr attr, int mask) const {
  return ibv_modify_srq(get(), &attr, mask);
}

void Srq::arm(uint32_t limit) const {
  check(try_modify({.srq_limit = limit}, IBV_SRQ_LIMIT), "ibv_modify_srq");
}

Posted Srq::try_post(std::vector<Recv> chain) const {
  return post_chain<Recv>(get(), chain, ibv_post_srq_recv);
}

void Srq::post(std::vector<Recv> chain) const {
  check(try_post(std::move(chain)).error, "ibv_post_srq_recv");
}

void Srq::post(Recv request) const {
  post(std::vector{std::move(request)});
}

}  // namespace mana::test

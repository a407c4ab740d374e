// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <vector>

#include "tests/support/handles.h"
#include "tests/support/requests.h"

namespace mana::test {

class Srq {
 public:
  Srq(ibv_pd* pd, uint32_t depth, uint32_t sges = 1);

  ibv_srq* get() const { return srq_.get(); }
  operator ibv_srq*() const { return get(); }
  void destroy() { srq_.reset(); }

  const ibv_srq_attr& granted() const { return granted_; }
  ibv_srq_attr query() const;
  [[nodiscard]] int try_modify(ibv_srq_attr attr, int mask) const;
  // Asks for SRQ_LIMIT_REACHED once fewer than `limit` buffers are left.
  void arm(uint32_t limit) const;

  [[nodiscard]] Posted try_post(std::vector<Recv> chain) const;
  void post(std::vector<Recv> chain) const;
  void post(Recv request) const;

 private:
  Owned<ibv_srq, ibv_destroy_srq> srq_;
  ibv_srq_attr granted_{};
};

}  // namespace mana::test

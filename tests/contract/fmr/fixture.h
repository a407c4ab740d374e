// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <infiniband/manadv.h>

#include <vector>

#include "tests/support/fixture/pair.h"

namespace mana::test {

inline constexpr uint32_t kMostPages = 504;
inline constexpr uint64_t kIova = 0x5000'0000'0000;

using Ranges = std::vector<manadv_fmr_range>;

manadv_fmr_range range_of(const Buffer& buffer, size_t offset, size_t length);

class Fmr {
 public:
  explicit Fmr(const Pd& pd, uint32_t max_pages = kMostPages);

  manadv_fmr* get() const { return fmr_.get(); }
  void destroy() { fmr_.reset(); }

  [[nodiscard]] int try_map(const Ranges& ranges, uint64_t iova = kIova,
                            unsigned access = kFullAccess) const;
  // Maps at the iova that suits the first range, and returns the request that registers it.
  Send registration(uint64_t id, const Ranges& ranges, unsigned access = kFullAccess) const;
  Send request(uint64_t id) const;
  Send invalidation(uint64_t id) const { return wr::local_inv(id, fmr_->rkey); }

  ibv_sge sge() const { return {fmr_->iova, fmr_->length, fmr_->lkey}; }
  Remote remote() const { return {fmr_->iova, fmr_->rkey}; }

 private:
  Owned<manadv_fmr, manadv_free_fmr> fmr_;
};

// A pair in PDs for fast registration. Its tests are skipped where there is none.
class FmrPair : public Pair {
 protected:
  explicit FmrPair(EndpointOptions options = {});
  void SetUp() override;

  // Registers the first page of a's buffer, and waits for that.
  void register_page(const Fmr& fmr, unsigned access = kFullAccess) const;
  // How a WRITE by b ends. One that fails must leave a's buffer blank, and costs the connection.
  ibv_wc_status status_of_write(Remote target, size_t length = 100);
};

}  // namespace mana::test

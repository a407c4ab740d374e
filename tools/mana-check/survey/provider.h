// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <infiniband/manadv.h>

#include <string>

namespace mana::check {

// The library that serves a context. mana-check does not link libmana, since that would load it
// whatever libibverbs would have chosen, and so looks the manadv calls up.
class Provider {
 public:
  explicit Provider(const ibv_context& context);

  const std::string& path() const { return path_; }
  bool is_libmana() const { return query_fmr != nullptr; }
  // Whether this UD QP is a socket of libmana's.
  bool is_ud_over_udp(const ibv_qp& qp) const;

  // Null where the provider lacks them.
  decltype(&manadv_alloc_pd) alloc_pd = nullptr;
  decltype(&manadv_query_fmr) query_fmr = nullptr;
  decltype(&manadv_alloc_fmr_pd) alloc_fmr_pd = nullptr;
  decltype(&manadv_alloc_fmr) alloc_fmr = nullptr;
  decltype(&manadv_map_fmr) map_fmr = nullptr;

 private:
  std::string path_;
};

std::string libibverbs_path();

}  // namespace mana::check

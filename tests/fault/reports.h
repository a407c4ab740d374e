// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the adapter's CQEs have said is finished, whether or not the provider has read them.
#pragma once

#include <cstdint>
#include <map>

#include "gdma/cqe.h"
#include "sim/adapter/commands.h"

namespace mana::test::fault {

// Of one QP, since it left RESET. Each count covers the first that many of its kind.
struct Reports {
  void add(const sim::QueueIds& qp, const gdma::Cqe& cqe);

  uint64_t transfers = 0;           // requests that go on the wire
  uint64_t signaled_datagrams = 0;  // signaled requests of UC and UD
  uint64_t mm_requests = 0;
  uint64_t receives = 0;
  bool flush_cqe_told_more = false;  // than the progress CQEs before it
};

using ReportsByQp = std::map<uint32_t, Reports>;

}  // namespace mana::test::fault

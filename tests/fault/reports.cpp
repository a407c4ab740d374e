// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/reports.h"

#include "gdma/vendor_error.h"

namespace mana::test::fault {

// The provider works from PSNs. The message number in the same CQEs says as much without any
// arithmetic, so the two cannot share a mistake. Like FSNs, it counts requests from 1.
void Reports::add(const sim::QueueIds& qp, const gdma::Cqe& cqe) {
  using namespace gdma;
  const CqeType type = cqe_header::Type::get(cqe.header);
  const uint32_t queue = cqe_trailer::QueueId::get(cqe.trailer);
  const bool is_sq = cqe_trailer::IsSq::get(cqe.trailer);
  const bool failure = type == CqeType::kError;

  if (queue == (is_sq ? qp.responder : qp.recv)) {
    if (!failure) ++receives;
  } else if (is_sq && queue == qp.mmq) {
    mm_requests = cqe_serial::Value::get(cqe.serial) - (failure ? 1 : 0);
  } else if (type == CqeType::kDatagram) {
    ++signaled_datagrams;
  } else {
    const uint32_t finished = cqe_progress::Msn::get(cqe.detail);
    const auto code = VendorError(cqe_header::VendorError::get(cqe.header));
    flush_cqe_told_more = code == VendorError::kRxNotEmptyOnDisable && finished > transfers;
    transfers = finished;
  }
}

}  // namespace mana::test::fault

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/recv_tracker.h"

namespace mana {

RecvTracker::RecvTracker(const Config& config, const Posted& posted)
    : Tracker(kRecv, config, config.datagram ? QueueName::none() : config.queues.rq, posted),
      records_(config.records),
      fmr_keys_(config.fmr_keys) {
  // All that a message touches lies in the cache line that the base class began.
  MANA_ASSERT_ENDS_BY(RecvTracker, records_, sizeof(Tracker));
}

void RecvTracker::reset() {
  arrivals_ = 0;
  close();
}

bool RecvTracker::expects(gdma::CqeType type) const {
  using enum gdma::CqeType;
  return datagram() ? type == kDatagram || type == kDatagramImm
                    : type >= kSend && type <= kWriteImm;
}

bool RecvTracker::apply(const gdma::Cqe& cqe, QueueName name) {
  if (mode() != Mode::kRunning) return false;
  const gdma::CqeType type = gdma::cqe_header::Type::get(cqe.header);
  const uint32_t index = tail() + arrivals_;

  if (type == gdma::CqeType::kError) {
    const auto code = gdma::VendorError(gdma::cqe_header::VendorError::get(cqe.header));
    if (index != posted_index() && code != gdma::VendorError::kRxNotEmptyOnDisable) {
      fail_request(index, code);
    }
    set_mode(Mode::kErrorSeen);
    return true;
  }

  if (!expects(type) || name != queues().rq || !names(cqe, index)) return false;
  const uint32_t source_qp = datagram() ? gdma::cqe_serial::Value::get(cqe.serial) : 0;
  records_[index].arrival = {cqe.detail, cqe.operand, source_qp, type};
  ++arrivals_;
  if (type == gdma::CqeType::kSendInv && fmr_keys_) {
    if (FmrState* fmr = fmr_keys_->find(cqe.operand)) {
      const uint32_t tag = gdma::memory_key::Tag::get(cqe.operand);
      fmr->invalidation_ended(fmr->generation_of_tag(tag), true);
    }
  }
  return true;
}

ibv_wc RecvTracker::report_failed_message(uint64_t wr_id, ibv_wc_status status) {
  using enum gdma::VendorError;
  fail_request(tail(), status == IBV_WC_LOC_LEN_ERR    ? kRxMsgLenOverflow
                       : status == IBV_WC_LOC_PROT_ERR ? kRxAtbSgeMisconfig
                                                       : kRxOpReq);
  set_mode(Mode::kFlushing);
  return report_flushed(tail(), wr_id, IBV_WC_RECV);
}

bool RecvTracker::serve(Completions& out) {
  uint32_t index = tail();
  for (; arrivals_ != 0 && !out.full(); --arrivals_, ++index) {
    complete(records_[index].wr_id, records_[index].arrival, out.take());
  }
  bool fitted = arrivals_ == 0;
  if (fitted && may_flush()) {
    set_mode(Mode::kFlushing);
    const uint32_t head = posted_index();
    for (; index != head && !out.full(); ++index) {
      out.take() = report_flushed(index, records_[index].wr_id, IBV_WC_RECV);
    }
    fitted = index == head;
  }
  retire_up_to(index);
  return fitted;
}

}  // namespace mana

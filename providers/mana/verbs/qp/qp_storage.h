// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The memory of an RDMA QP, and the kernel command that hands its rings to the adapter.
#pragma once

#include "providers/mana/datapath/queue_pair.h"
#include "providers/mana/verbs/memory/domain_pages.h"
#include "providers/mana/verbs/qp/qp_plan.h"

namespace mana {

// Zero where the QP has no such queue.
struct QueueIds {
  uint32_t requester_sq;
  uint32_t responder_sq;
  uint32_t requester_rq;
  uint32_t responder_rq;
  uint32_t mmq;
};

class QpStorage {
 public:
  int allocate(Pd& pd, const QpPlan& plan);
  int create_in_kernel(Pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr, Format format,
                       QueueIds& ids);

  // Views of the memory. The spans of queues that the QP lacks are empty.
  std::span<std::byte> send_ring() const { return part(kSendRing); }
  std::span<std::byte> read_ring() const { return part(kReadRing); }
  std::span<std::byte> recv_ring() const { return part(kRecvRing); }
  std::span<std::byte> mm_ring() const { return part(kMmRing); }
  gdma::RollbackArea* rollback() const;
  Slots slots(const QpPlan& plan) const;
  std::span<SendRecord> send_records() const { return send_records_.view(); }
  std::span<RecvRecord> recv_records() const { return recv_records_.view(); }
  std::span<MmRecord> mm_records() const { return mm_records_.view(); }

 private:
  // In one mapping, in this order: the rollback area must directly follow the send ring.
  enum Part { kSendRing, kRollback, kResponderRing, kReadRing, kRecvRing, kMmRing, kSlots, kParts };
  struct Extent {
    uint32_t offset;
    uint32_t bytes;
  };

  template <class Record>
  struct RecordArray {
    bool allocate(uint32_t depth) {
      count = std::bit_ceil(depth);
      records = make_zeroed_array<Record>(count);
      return bool(records);
    }
    std::span<Record> view() const { return {records.get(), count}; }

    OwnedArray<Record> records;
    uint32_t count = 0;
  };

  size_t lay_out(const QpPlan& plan);
  std::span<std::byte> part(Part which) const {
    return pages_.bytes().subspan(extents_[which].offset, extents_[which].bytes);
  }
  uint64_t address_of(Part which) const { return reinterpret_cast<uintptr_t>(part(which).data()); }
  int create_rc(Pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr, QueueIds& ids);

  RecordArray<SendRecord> send_records_;
  RecordArray<RecvRecord> recv_records_;
  RecordArray<MmRecord> mm_records_;
  std::array<Extent, kParts> extents_{};
  DomainPages pages_;
  PrivateMr slots_mr_;
};

}  // namespace mana

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/qp_storage.h"

namespace mana {

size_t QpStorage::lay_out(const QpPlan& plan) {
  using namespace gdma;
  const ibv_qp_cap& cap = plan.cap;
  const uint64_t depth = cap.max_send_wr;
  const bool extended = plan.format == Format::kExtendedRc;

  // A datagram's address takes as much room as the long OOB does.
  std::array<uint64_t, kParts> bytes{};
  bytes[kSendRing] = ring_bytes(depth * (extended ? fixed_wqe_bytes(cap.max_send_sge)
                                                  : wqe_bytes(kLongOobEnd, cap.max_send_sge)));
  bytes[kRecvRing] =
      ring_bytes(uint64_t{cap.max_recv_wr} * wqe_bytes(kSmallOobEnd, cap.max_recv_sge));
  if (plan.format == Format::kLegacyRc) bytes[kRollback] = sizeof(RollbackArea);
  if (plan.reliable()) {
    bytes[kResponderRing] = kMinRingBytes;
    bytes[kReadRing] = ring_bytes(depth * wqe_bytes(kSmallOobEnd, plan.max_read_sges));
  }
  if (extended || plan.format == Format::kUc) bytes[kMmRing] = ring_bytes(depth * kMmqWqeBytes);
  bytes[kSlots] = std::bit_ceil(depth) * Slots::stride_bytes(cap.max_inline_data, plan.datagram());

  size_t end = 0;
  for (int which = 0; which < kParts; ++which) {
    if (which != kRollback) end = kernel::round_up_to_pages(end);
    extents_[which] = {uint32_t(end), uint32_t(bytes[which])};
    end += bytes[which];
  }
  return end;
}

int QpStorage::allocate(Pd& pd, const QpPlan& plan) {
  const size_t size_bytes = lay_out(plan);
  if (size_bytes > UINT32_MAX) return refuse(pd.context, EINVAL, "the QP's rings exceed 4 GiB");
  if (!send_records_.allocate(plan.cap.max_send_wr) ||
      !recv_records_.allocate(plan.cap.max_recv_wr) ||
      (plan.format == Format::kExtendedRc && !mm_records_.allocate(plan.cap.max_send_wr))) {
    return refuse(pd.context, ENOMEM, "no memory for the QP's shadow queues");
  }
  if (const int error = pages_.allocate(&pd, DomainPages::Resource::kQp, size_bytes)) {
    return checked(pd.context, error, "allocate the QP's rings");
  }
  if (gdma::RollbackArea* area = rollback()) *area = {gdma::RollbackArea::kSignature, sizeof *area};
  return part(kSlots).empty() ? 0 : slots_mr_.open(pd, part(kSlots));
}

gdma::RollbackArea* QpStorage::rollback() const {
  const std::span<std::byte> area = part(kRollback);
  return area.empty() ? nullptr : reinterpret_cast<gdma::RollbackArea*>(area.data());
}

Slots QpStorage::slots(const QpPlan& plan) const {
  if (part(kSlots).empty()) return {};
  return {part(kSlots).data(), slots_mr_.lkey(), plan.cap.max_inline_data, plan.datagram()};
}

int QpStorage::create_rc(Pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr, QueueIds& ids) {
  using namespace uapi;
  RcQpCommand command{.queue_buf = {address_of(kSendRing), address_of(kResponderRing),
                                    address_of(kReadRing), address_of(kRecvRing)},
                      .queue_size = {extents_[kSendRing].bytes + extents_[kRollback].bytes,
                                     extents_[kResponderRing].bytes, extents_[kReadRing].bytes,
                                     extents_[kRecvRing].bytes}};
  if (!mm_ring().empty()) {
    command.mmq_buf = address_of(kMmRing);
    command.mmq_size = extents_[kMmRing].bytes;
    command.comp_mask = RcQpCommand::kFixedWqe | RcQpCommand::kCreateMmq;
  }
  RcQpResponse response{};
  const int error = kernel::create_qp(pd, qp, attr, command, response);
  ids = {response.queue_id[kRcRequesterSq], response.queue_id[kRcResponderSq],
         response.queue_id[kRcRequesterRq], response.queue_id[kRcResponderRq], response.mmq_id};
  return error;
}

int QpStorage::create_in_kernel(Pd& pd, ibv_qp& qp, const ibv_qp_init_attr& attr, Format format,
                                QueueIds& ids) {
  const uint32_t send_bytes = extents_[kSendRing].bytes;
  const uint32_t recv_bytes = extents_[kRecvRing].bytes;

  if (format == Format::kUc) {
    const uapi::UcQpCommand command{
        .queue_buf = {address_of(kSendRing), address_of(kRecvRing), address_of(kMmRing)},
        .queue_size = {send_bytes, recv_bytes, extents_[kMmRing].bytes}};
    uapi::UcQpResponse response{};
    const int error = kernel::create_qp(pd, qp, attr, command, response);
    ids = {.requester_sq = response.queue_id[uapi::kUcSq],
           .responder_rq = response.queue_id[uapi::kUcRq],
           .mmq = response.queue_id[uapi::kUcMmq]};
    return error;
  }

  if (format == Format::kUd) {
    const uapi::proposed::UdQpCommand command{
        .queue_buf = {address_of(kSendRing), address_of(kRecvRing)},
        .queue_size = {send_bytes, recv_bytes}};
    uapi::proposed::UdQpResponse response{};
    const int error = kernel::create_qp(pd, qp, attr, command, response);
    ids = {.requester_sq = response.queue_id[uapi::proposed::kUdSq],
           .responder_rq = response.queue_id[uapi::proposed::kUdRq]};
    return error;
  }

  // Only the kernel's own QPs are known to have a READ ring above the smallest size.
  const int error = create_rc(pd, qp, attr, ids);
  if (error != EPROTO || extents_[kReadRing].bytes == gdma::kMinRingBytes) return error;
  extents_[kReadRing].bytes = gdma::kMinRingBytes;
  return create_rc(pd, qp, attr, ids);
}

}  // namespace mana

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How a request is written into the send ring, in each format. Nothing here checks anything.
//
// A WQE is written in two steps, first its descriptor and then its data, because ibv_wr_* learns of
// the data later. The second step may be repeated, and the last one counts.
#pragma once

#include <endian.h>

#include "gdma/serial.h"
#include "providers/mana/datapath/base/opcodes.h"
#include "providers/mana/datapath/base/work_ring.h"

namespace mana {

// Verbs' flags and the WQE's are in the same order.
inline constexpr uint32_t kWqeSendFlags = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED;
// A flag of the provider's own, for the first send after a request in the MMQ. It lies so high that
// request_word() shifts it out.
inline constexpr uint32_t kWaitsForMmq = 1u << 31;

template <class Serial>
constexpr uint32_t request_word(const Opcode& op, uint32_t send_flags, Serial serial) {
  return serial.top_bits() + (send_flags << 5) + uint32_t(op.type);
}
static_assert(IBV_SEND_FENCE << 5 == gdma::send_request::Fence::kMask &&
              IBV_SEND_SIGNALED << 5 == gdma::send_request::Signaled::kMask &&
              IBV_SEND_SOLICITED << 5 == gdma::send_request::Solicited::kMask);

// The part of a legacy WQE's first eight bytes that depends on the request.
MANA_INLINE constexpr uint64_t legacy_header(bool long_oob, bool consumes_receive, uint32_t sges) {
  using namespace gdma;
  const OobSize oob = long_oob ? OobSize::kLong : OobSize::kLarge;
  const uint64_t slots = (wqe_bytes(oob_end(oob), sges) - oob_end(oob)) / kSgeBytes;
  static_assert(wqe_prefix::PadSges::put(1) == 1 && wqe_header::Sges::put(1) == 1);
  return (slots - sges) + (slots << 32) +
         word_pair(0, wqe_header::Oob::put(oob) | wqe_header::CheckSn::put(consumes_receive));
}

// The size of a WQE with at most one SGE, unless the extended format makes it larger.
inline constexpr uint32_t kShortWqeBytes = 2 * gdma::kUnitBytes;

class SendRing : public WorkRing {
 public:
  SendRing(const WorkRing& ring, uint32_t max_sges)
      : WorkRing(ring), fixed_bytes_(gdma::fixed_wqe_bytes(max_sges)) {}

  void set_mtu(Format format, uint32_t mtu_bytes);

  // How many WQEs with one SGE fit between this position and the ring's end.
  uint32_t short_wqes_to_end(Format format, uint32_t position) const {
    const uint32_t bytes = format == Format::kExtendedRc ? fixed_bytes_ : kShortWqeBytes;
    return bytes_to_end(position) >> std::countr_zero(bytes);
  }

 private:
  template <Format F>
  friend class SendWqe;

  // The first eight bytes of a WRITE with one SGE, or their constant part for UD. Every other
  // header follows from it by an addition.
  uint64_t base_header_ = 0;
  uint32_t fixed_bytes_;  // of every WQE in the extended format
};

inline void SendRing::set_mtu(Format format, uint32_t mtu_bytes) {
  using namespace gdma;
  const uint32_t slots = (fixed_bytes_ - kLongOobEnd) / kSgeBytes;
  base_header_ = word_pair(0, wqe_header::MtuBytes::put(mtu_bytes));
  if (format == Format::kUd) {
    base_header_ +=
        word_pair(0, wqe_header::Oob::put(OobSize::kLarge) | wqe_header::OobInSgl::kMask);
  } else if (format == Format::kExtendedRc) {
    base_header_ += word_pair(wqe_prefix::PadSges::put(slots - 1) | wqe_prefix::Generation1::kMask,
                              wqe_header::Sges::put(slots) | wqe_header::Oob::put(OobSize::kLong) |
                                  wqe_header::CheckSn::kMask);
  } else {
    base_header_ += legacy_header(false, false, 1);
  }
}

// The WQE at one position of the ring.
template <Format F>
class SendWqe {
  static constexpr bool kExtended = F == Format::kExtendedRc;

 public:
  // Unless it `may_wrap`, the first kShortWqeBytes must lie before the ring's end.
  MANA_INLINE SendWqe(const SendRing& ring, uint32_t position, std::byte* start, bool may_wrap)
      : ring_(ring), position_(position), start_(start), may_wrap_(may_wrap && !kExtended) {}

  // `rsn` counts the QP's READs. UD has no SSN, and needs store_destination() afterwards.
  MANA_INLINE void store_descriptor(const Opcode& op, const ibv_send_wr& wr, uint32_t request,
                                    uint32_t ssn, uint16_t rsn) const {
    using namespace gdma;
    store(start_, header(op, 1));
    store(start_ + send_request::kOffset, request);
    store(start_ + send_oob::kSsn, ssn);
    if (op.has_remote_address()) {
      store(start_ + send_oob::kAddressHigh, std::rotl(wr.wr.rdma.remote_addr, 32));
      store(start_ + send_oob::kRkey, wr.wr.rdma.rkey);
    } else {
      clear_slot(start_ + send_oob::kOperand);
    }
    if (kExtended || op.needs_long_oob()) clear_slot(at(send_oob::kExtension));
    if (kExtended && op.action == Opcode::kReads) store(at(send_oob::kExtension), rsn);
    if (op.operand == Opcode::kNothing) return;
    std::byte* to = op.needs_long_oob()
                        ? at(send_oob::kExtension)
                        : start_ + (F == Format::kUd ? send_oob::kUdImmediate : send_oob::kOperand);
    store(to, op.operand == Opcode::kImmediate ? be32toh(wr.imm_data) : wr.invalidate_rkey);
  }

  // In the extended format the request word's fence bit means "wait for the MMQ". The header asks
  // to wait for READs: by its fence bit alone, or by the extended one if the MMQ is waited for too.
  MANA_INLINE void store_fences(uint32_t request, uint32_t flags, gdma::Fsn next_fsn) const {
    using namespace gdma;
    const bool on_mmq = flags & kWaitsForMmq;
    set_bits(start_ + wqe_header::kOffset,
             wqe_header::Fence::kMask |
                 wqe_header::FenceExtended::put(on_mmq && (flags & IBV_SEND_FENCE)));
    store(start_ + send_request::kOffset,
          (request & ~send_request::Fence::kMask) | send_request::Fence::put(on_mmq));
    if (on_mmq) store(start_ + send_oob::kOtherSerial, next_fsn.raw());
  }

  // A datagram's first SGE names its address vector.
  void store_destination(const ibv_sge& address, uint32_t qp_num, uint32_t qkey) const {
    store(start_ + gdma::send_oob::kSsn, qp_num & 0xff'ffff);
    store(start_ + gdma::send_oob::kOperand, qkey);
    store_sge(at(gdma::kLargeOobEnd), address);
  }

  MANA_INLINE std::byte* first_sge(const Opcode& op) const { return at(sge_offset(op)); }

  // Returns the WQE's size. Slots that are left over are cleared.
  MANA_INLINE uint32_t store_data(const Opcode& op, SgeList sges, uint32_t length,
                                  SgeCopy copy) const {
    using namespace gdma;
    const auto count = uint32_t(sges.size());
    const uint32_t offset = sge_offset(op);
    if (op.has_remote_address()) store(start_ + send_oob::kLength, length);
    if (F == Format::kUd || count > 1) {
      const uint32_t bytes = kExtended ? ring_.fixed_bytes_ : wqe_bytes(offset, count);
      // Only the first word changes in the extended format, whose second may hold fences by now.
      kExtended ? store(start_, uint32_t(header(op, count))) : store(start_, header(op, count));
      ring_.store_sges(position_ + offset, sges, bytes - offset);
      return bytes;
    }
    std::byte* const slot = first_sge(op);
    store_only_sge(slot, sges, copy);
    const uint32_t bytes = kExtended ? ring_.fixed_bytes_ : kShortWqeBytes;
    if (bytes != offset + kSgeBytes) clear_slots(slot + kSgeBytes, slot + (bytes - offset));
    return bytes;
  }

 private:
  MANA_INLINE std::byte* at(uint32_t offset) const {
    return may_wrap_ ? ring_.at(position_ + offset) : start_ + offset;
  }

  // A datagram's address takes as much room as the long descriptor does.
  static constexpr uint32_t sge_offset(const Opcode& op) {
    return kExtended || F == Format::kUd || op.needs_long_oob() ? gdma::kLongOobEnd
                                                                : gdma::kLargeOobEnd;
  }

  MANA_INLINE uint64_t header(const Opcode& op, uint32_t sges) const {
    using namespace gdma;
    constexpr uint64_t kToRead =
        word_pair(0, wqe_header::CheckRsn::kMask) - word_pair(0, wqe_header::CheckSn::kMask);
    const uint64_t base = ring_.base_header_;
    if (F == Format::kUd) return base + word_pair(0, wqe_header::Sges::put(sges + 1));
    if (kExtended) return base + (op.action == Opcode::kReads ? kToRead : 0) - (sges - 1);
    return base + (legacy_header(op.needs_long_oob(), op.consumes_receive(), sges) -
                   legacy_header(false, false, 1));
  }

  const SendRing& ring_;
  uint32_t position_;
  std::byte* start_;
  bool may_wrap_;  // a WQE of fixed size never does
};

}  // namespace mana

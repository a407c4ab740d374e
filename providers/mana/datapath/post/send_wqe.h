// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How requests are written as WQEs, in each format. Nothing here checks or keeps anything.
#pragma once

#include <endian.h>

#include <utility>

#include "gdma/serial.h"
#include "providers/mana/datapath/base/work_ring.h"

namespace mana {

enum class Format : uint8_t {
  kLegacyRc,    // WQEs of varying size, with the rollback area
  kExtendedRc,  // WQEs of one size, with the MMQ
  kUc,          // the legacy encodings
  kUd,
};

// Verbs' flags and the WQE's are in the same order.
inline constexpr uint32_t kWqeSendFlags = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED;
constexpr uint32_t request_flags(uint32_t send_flags) {
  return send_flags << 5;
}
static_assert(request_flags(IBV_SEND_FENCE) == gdma::send_request::Fence::kMask &&
              request_flags(IBV_SEND_SIGNALED) == gdma::send_request::Signaled::kMask &&
              request_flags(IBV_SEND_SOLICITED) == gdma::send_request::Solicited::kMask);

struct SendWqe {
  gdma::WqeType type;
  uint32_t request;  // type, flags and first PSN
  uint32_t length;
  SgeList sges;  // none for READ, whose list goes to the requester RQ
  SgeCopy sge_copy;
  uint16_t rsn = 0;  // an extended READ's number
};

// The size of a request with at most one SGE, unless the format makes it larger.
inline constexpr uint32_t kShortWqeBytes = 2 * gdma::kUnitBytes;

namespace send_wqe {

using gdma::WqeType;

// Bytes 16 to 31. Immediates are numbers to the adapter, and keys are never swapped.
MANA_INLINE void store_operands(std::byte* wqe, const SendWqe& request, const ibv_send_wr& wr) {
  std::byte* to = wqe + gdma::send_oob::kOperand;
  switch (request.type) {
    case WqeType::kSend:
      return clear_slot(to);
    case WqeType::kSendImm:
      return store_slot(to, be32toh(wr.imm_data), 0);
    case WqeType::kSendInv:
      return store_slot(to, wr.invalidate_rkey, 0);
    default:
      store(to, std::rotl(wr.wr.rdma.remote_addr, 32));
      store(wqe + gdma::send_oob::kRkey, wr.wr.rdma.rkey);
      store(wqe + gdma::send_oob::kLength, request.length);
  }
}

MANA_INLINE void store_head(std::byte* wqe, uint64_t header, uint32_t request, uint32_t ssn) {
  store(wqe, header);
  store(wqe + gdma::send_request::kOffset, request);
  store(wqe + gdma::send_oob::kSsn, ssn);
}

// The part of a legacy WQE's first eight bytes that depends on the request.
constexpr uint64_t legacy_header(WqeType type, uint32_t sges) {
  using namespace gdma;
  const OobSize oob = type == WqeType::kWriteImm ? OobSize::kLong : OobSize::kLarge;
  const uint32_t slots = (wqe_bytes(oob_end(oob), sges) - oob_end(oob)) / kSgeBytes;
  const bool consumes_receive = type != WqeType::kWrite && type != WqeType::kRead;
  return word_pair(slots - std::max(sges, 1u), wqe_header::Sges::put(slots) |
                                                   wqe_header::Oob::put(oob) |
                                                   wqe_header::CheckSn::put(consumes_receive));
}

// The first eight bytes of a QP's WRITE with one SGE, or for UD their constant part. The writers
// below get every other header from it by an addition.
constexpr uint64_t base_header(Format format, uint32_t mtu_bytes, uint32_t fixed_bytes) {
  using namespace gdma;
  const uint64_t mtu = word_pair(0, wqe_header::MtuBytes::put(mtu_bytes));
  if (format == Format::kUd) return mtu;
  if (format != Format::kExtendedRc) return mtu + legacy_header(WqeType::kWrite, 1);
  const uint32_t slots = (fixed_bytes - kLongOobEnd) / kSgeBytes;
  return mtu + word_pair(wqe_prefix::PadSges::put(slots - 1) | wqe_prefix::Generation1::put(true),
                         wqe_header::Sges::put(slots) | wqe_header::Oob::put(OobSize::kLong) |
                             wqe_header::CheckSn::kMask);
}

// Returns the WQE's size, as does store_datagram(). `place` is asked for each address only when it
// is needed, which saves registers.
template <class Place>
MANA_INLINE uint32_t store_legacy(const Place& place, uint64_t base, const SendWqe& request,
                                  const ibv_send_wr& wr) {
  using namespace gdma;
  const auto count = uint32_t(request.sges.size());
  const bool long_oob = request.type == WqeType::kWriteImm;
  const uint32_t sge_offset = long_oob ? kLongOobEnd : kLargeOobEnd;
  const uint32_t bytes = wqe_bytes(sge_offset, count);

  std::byte* wqe = place.first_unit();
  store_head(wqe, base + (legacy_header(request.type, count) - legacy_header(WqeType::kWrite, 1)),
             request.request, place.ssn());
  store_operands(wqe, request, wr);
  if (long_oob) store_slot(place.second_unit(), be32toh(wr.imm_data), 0);
  if (count > 1) {
    place.ring().store_sges(place.position() + sge_offset, bytes - sge_offset, request.sges);
  } else if (long_oob) {
    store_only_sge(place.second_unit() + kSgeBytes, request.sges, request.sge_copy);
  } else {
    std::byte* slots = place.second_unit();
    store_only_sge(slots, request.sges, request.sge_copy);
    clear_slot(slots + kSgeBytes);
  }
  return bytes;
}

// A fixed-size WQE never straddles the ring's end. Its unused slots are left to
// clear_spare_slots().
MANA_INLINE void store_extended(std::byte* wqe, uint64_t base, uint32_t ssn, const SendWqe& request,
                                const ibv_send_wr& wr) {
  using namespace gdma;
  constexpr uint64_t kToRead =
      word_pair(0, wqe_header::CheckRsn::kMask) - word_pair(0, wqe_header::CheckSn::kMask);
  const bool read = request.type == WqeType::kRead;
  const uint32_t used = std::max(uint32_t(request.sges.size()), 1u);
  store_head(wqe, base + (read ? kToRead : 0) - (used - 1), request.request, ssn);
  store_operands(wqe, request, wr);
  clear_slot(wqe + send_oob::kExtension);
  if (read) store(wqe + send_oob::kExtension, request.rsn);
  if (request.type == WqeType::kWriteImm) store(wqe + send_oob::kExtension, be32toh(wr.imm_data));
  std::byte* slot = wqe + kLongOobEnd;
  if (request.sges.size() <= 1) return store_only_sge(slot, request.sges, request.sge_copy);
  for (const ibv_sge& sge : request.sges) store_sge(std::exchange(slot, slot + kSgeBytes), sge);
}

MANA_INLINE void clear_spare_slots(std::byte* wqe, uint32_t bytes, size_t sges) {
  using namespace gdma;
  for (size_t offset = kLongOobEnd + std::max<size_t>(sges, 1) * kSgeBytes; offset != bytes;
       offset += kSgeBytes) {
    clear_slot(wqe + offset);
    cpu::keep_loop();
  }
}

// In the extended format the request word's fence bit means "wait for the MMQ". The header asks to
// wait for READs: by its fence bit alone, or by the extended one if the MMQ is waited for too.
MANA_INLINE void fence_on_reads(std::byte* wqe) {
  using namespace gdma;
  set_bits(wqe + wqe_header::kOffset, wqe_header::Fence::kMask);
}
MANA_INLINE void fence_on_mmq(std::byte* wqe, gdma::Fsn next_fsn, bool on_reads_too) {
  using namespace gdma;
  set_bits(wqe + wqe_header::kOffset,
           wqe_header::Fence::kMask | wqe_header::FenceExtended::put(on_reads_too));
  set_bits(wqe + send_request::kOffset, send_request::Fence::kMask);
  store(wqe + send_oob::kOtherSerial, next_fsn.raw());
}

// The first SGE is the address vector, and the count is exact.
inline uint32_t store_datagram(const WorkRing& ring, uint32_t position, uint64_t base,
                               const SendWqe& request, const ibv_send_wr& wr, uint32_t qkey,
                               const ibv_sge& address) {
  using namespace gdma;
  const uint32_t count = uint32_t(request.sges.size()) + 1;
  const uint32_t bytes = wqe_bytes(kLargeOobEnd, count);
  const uint32_t header = wqe_header::Sges::put(count) | wqe_header::Oob::put(OobSize::kLarge) |
                          wqe_header::OobInSgl::put(true);
  const uint32_t immediate = request.type == WqeType::kUdSendImm ? be32toh(wr.imm_data) : 0;

  std::byte* wqe = ring.at(position);
  store_head(wqe, base + word_pair(0, header), request.request, wr.wr.ud.remote_qpn & 0xff'ffff);
  store_slot(wqe + send_oob::kOperand, word_pair(qkey, immediate), 0);
  store_sge(ring.at(position + kLargeOobEnd), address);
  const uint32_t payload = position + kLargeOobEnd + kSgeBytes;
  ring.store_sges(payload, position + bytes - payload, request.sges);
  return bytes;
}

}  // namespace send_wqe
}  // namespace mana

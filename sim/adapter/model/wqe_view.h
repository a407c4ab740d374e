// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstring>
#include <span>

#include "gdma/serial.h"
#include "gdma/wqe.h"

namespace mana::sim {

using gdma::Fsn;
using gdma::Psn;
using gdma::Sge;
using gdma::Ssn;
using gdma::WqeType;

// Reads the fields of a WQE that is not yet known to be sound. Rings are copied in slots of an
// SGE's size, so that a list can be used where it lies.
class WqeView {
 public:
  // `slots` runs from the WQE's start to the end of what is known of the queue.
  explicit WqeView(std::span<const Sge> slots) : slots_(slots) {}

  uint32_t word(uint32_t offset) const {
    uint32_t value = 0;
    if (offset < slots_.size_bytes()) std::memcpy(&value, &std::as_bytes(slots_)[offset], 4);
    return value;
  }
  uint32_t serial(uint32_t offset) const { return word(offset) & 0xff'ffff; }
  uint32_t prefix() const { return word(gdma::wqe_prefix::kOffset); }
  uint32_t header() const { return word(gdma::wqe_header::kOffset); }
  uint32_t request() const { return word(gdma::send_request::kOffset); }

  gdma::OobSize oob() const { return gdma::wqe_header::Oob::get(header()); }
  uint32_t sge_slots() const { return gdma::wqe_header::Sges::get(header()); }
  uint32_t spare_slots() const { return gdma::wqe_prefix::PadSges::get(prefix()); }
  uint32_t size_bytes() const { return gdma::wqe_bytes(gdma::oob_end(oob()), sge_slots()); }
  bool is_whole() const {
    return spare_slots() < sge_slots() && size_bytes() <= slots_.size_bytes();
  }

  WqeType type() const { return gdma::send_request::Type::get(request()); }
  bool signaled() const { return gdma::send_request::Signaled::get(request()); }
  uint32_t own_serial() const { return gdma::send_request::Serial::get(request()); }
  uint64_t remote_address() const {
    return gdma::word_pair(word(gdma::send_oob::kAddressLow), word(gdma::send_oob::kAddressHigh));
  }

  // Of a WQE that is whole.
  std::span<const Sge> sges() const {
    return slots_.subspan(gdma::oob_end(oob()) / gdma::kSgeBytes, sge_slots() - spare_slots());
  }

 private:
  std::span<const Sge> slots_;
};

inline uint64_t total_length(std::span<const Sge> sges) {
  uint64_t total = 0;
  for (const Sge& sge : sges) total += sge.length;
  return total;
}

constexpr bool is_rdma(WqeType type) {
  return type == WqeType::kWrite || type == WqeType::kWriteImm || type == WqeType::kRead;
}

}  // namespace mana::sim

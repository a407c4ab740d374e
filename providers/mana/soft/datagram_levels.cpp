// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/datagram_levels.h"

#include <algorithm>

#include "providers/mana/soft/datagram_format.h"

namespace mana::datagram {

// A WQE must be read before its receive is reported, since the poster may then overwrite it.
bool ServiceLevels::serve(Completions& out) {
  while (tracker_.arrivals() != 0 && !out.full()) {
    const uint8_t level = level_of_next_receive();
    ibv_wc& wc = out.take();
    Completions one{&wc, 1};
    tracker_.serve(one);
    wc.sl = level;
  }
  return tracker_.serve(out);
}

// A GRH in memory that the CPU cannot reach by its key gives 0.
uint8_t ServiceLevels::level_of_next_receive() {
  using namespace gdma;
  const uint32_t wqe = oldest_wqe_bytes_;
  uint32_t header;
  std::memcpy(&header, ring_.at(wqe + wqe_header::kOffset), sizeof header);
  const uint32_t count = wqe_header::Sges::get(header);
  oldest_wqe_bytes_ += wqe_bytes(kSmallOobEnd, count);

  Grh grh{};
  const Guard guard(lock_);
  for (uint32_t index = 0, filled = 0; index < count && filled < grh.size(); ++index) {
    Sge slot;
    std::memcpy(&slot, ring_.at(wqe + kSmallOobEnd + index * kSgeBytes), sizeof slot);
    const ibv_sge part{slot.address, std::min<uint32_t>(slot.length, grh.size() - filled),
                       slot.key};
    if (memory_.gather({&part, 1}, &grh[filled]) != IBV_WC_SUCCESS) return 0;
    filled += part.length;
  }
  return service_level_of(grh);
}

}  // namespace mana::datagram

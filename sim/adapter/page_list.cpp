// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/page_list.h"

#include <algorithm>

namespace mana::sim {

template <class Byte>
size_t PageList::transfer(std::span<const Piece<Byte>> pieces,
                          size_t (Memory::*on_bus)(std::span<const Piece<Byte>>)) {
  for (size_t done = 0; done < pieces.size(); ++done) {
    for (Piece<Byte> rest = pieces[done]; rest.size_bytes > 0;) {
      const uint64_t page = rest.address >> page_shift_;
      if (page >= pages_.size()) return done;
      const uint64_t offset = rest.address & (page_bytes() - 1);
      const Piece<Byte> part{pages_[page] + offset, rest.data,
                             std::min<uint64_t>(rest.size_bytes, page_bytes() - offset)};
      if ((*bus_.*on_bus)({&part, 1}) != 1) return done;
      rest.skip(part.size_bytes);
    }
  }
  return pieces.size();
}

size_t PageList::read(std::span<const ReadPiece> pieces) {
  return transfer(pieces, &Memory::read);
}

size_t PageList::write(std::span<const WritePiece> pieces) {
  return transfer(pieces, &Memory::write);
}

}  // namespace mana::sim

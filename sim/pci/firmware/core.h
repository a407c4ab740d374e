// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/pci/firmware/commands.h"
#include "sim/pci/firmware/dma_regions.h"
#include "sim/pci/firmware/queues.h"

namespace mana::sim::pci {

// What the management channel and each device are given. The adapter has no such PD or key.
inline constexpr uint32_t kDevicePd = 0;
inline constexpr uint32_t kPhysicalKey = 0x100;

// What all parts of the firmware work with.
struct Core {
  Core(const AdapterConfig& config, Clock& clock, Wire& wire, Events& events, Machine& machine,
       Log& to)
      : log(to),
        commands(to),
        regions(config.bus, commands),
        adapter(config, clock, wire, events),
        queues(adapter, machine, to) {}

  // The driver keeps one table for all CQs, by id.
  uint32_t cq_id_bound() const {
    return adapter.config().numbering.first_cq + adapter.config().limits.max_cq;
  }

  // Both fill as much of the list as `data` has, and return whether all of it has the physical key
  // and lies in the guest's memory.
  bool gather(std::span<const Sge> sges, std::span<std::byte> data) const {
    return transfer(sges, data, &Memory::read);
  }
  bool scatter(std::span<const Sge> sges, std::span<const std::byte> data) const {
    return transfer(sges, data, &Memory::write);
  }

  Log& log;
  Commands commands;
  DmaRegions regions;
  Adapter adapter;
  QueueTable queues;

 private:
  template <class Byte>
  bool transfer(std::span<const Sge> sges, std::span<Byte> data,
                size_t (Memory::*on_bus)(std::span<const Piece<Byte>>)) const {
    for (const Sge& sge : sges) {
      const Piece<Byte> piece{sge.address, data.data(), std::min<size_t>(sge.length, data.size())};
      if (piece.size_bytes == 0) continue;
      if (sge.key != kPhysicalKey || (*adapter.config().bus.*on_bus)({&piece, 1}) != 1)
        return false;
      data = data.subspan(piece.size_bytes);
    }
    return data.empty();
  }
};

}  // namespace mana::sim::pci

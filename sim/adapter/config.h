// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <memory>

#include "sim/adapter/clock.h"
#include "sim/adapter/memory.h"

namespace mana::sim {

// What the firmware can do. The defaults are those of the `legacy` profile.
struct Features {
  bool error_cqes = true;      // otherwise the fatal event is the only sign of a failed QP
  bool extended_wqes = false;  // fixed-size WQEs without a rollback area, and an MMQ for RC
  bool fmr_in_oob = false;     // REG_MR must set client_oob_in_sgl
};

struct Limits {
  uint32_t ports = 1;
  uint32_t max_pages = 4096;  // doorbell pages
  uint32_t max_pd = 24576;
  uint32_t max_mr = 65536;  // with FMRs and windows
  uint32_t max_cq = 8192;
  uint32_t max_qp = 16384;
  uint32_t max_qp_wr = 2048;
  uint32_t max_send_sge = 30;
  uint32_t max_recv_sge = 15;
  uint32_t max_rd_atomic = 16;
  uint32_t max_cq_entries = 1u << 21;
  uint32_t max_ring_bytes = 1u << 22;
  uint32_t max_read_ring_bytes = 1u << 22;  // 4096 models firmware that refuses a larger one
  uint64_t device_memory_bytes = 16u << 20;
};

// Where numbering starts. Queue ids are multiples of four; a key is an index above a tag.
struct Numbering {
  uint32_t first_send_queue = 0x104;
  uint32_t first_recv_queue = 0x208;
  uint32_t first_cq = 0x31;
  uint32_t first_key_index = 0x11;
  uint8_t first_key_tag = 0;
  uint32_t first_pd = 0x10000;  // for PDs that did not ask for a 16-bit number
  uint64_t first_dma_address = 0x8000'1000;
  bool reuse_at_once = true;  // hand out the id freed last, rather than a fresh one
};

// How often the responder acknowledges, and so how finely progress is reported.
enum class Acknowledge : uint8_t { kEachBurst, kEachMessage, kEachPacket };

// Where real hardware might differ. A provider must lose no completion with any combination.
struct Behaviour {
  Acknowledge acknowledge = Acknowledge::kEachBurst;
  Duration progress_delay{};      // from reaching the armed PSN to the CQE that says so
  Duration mmq_delay{};           // from fetching an MMQ request to executing it
  bool strict_cq_arming = false;  // ignore a repeated CQ doorbell and an index not yet reached
  bool flush_cqes = true;         // on entering ERR, one CQE for each side with work left
  bool cqs_start_armed = false;
  bool progress_names_send_queue = false;  // rather than the ring of READ destinations
  // Otherwise an arm with a past index fires only if a CQE has come since the CQ's last event, and
  // nothing can wake a sleeper for a flush.
  bool fires_without_new_cqe = true;
};

struct AdapterConfig {
  Features features;
  Limits limits;
  Numbering numbering;
  Behaviour behaviour;
  // What DMA addresses name on a machine that has real ones. Without a bus there are no physical
  // keys, and FMRs take only the addresses that Adapter::dma_addresses() invents.
  std::shared_ptr<Memory> bus;
};

}  // namespace mana::sim

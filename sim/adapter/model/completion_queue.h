// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gdma/cqe.h"
#include "sim/adapter/commands.h"
#include "sim/adapter/config.h"
#include "sim/adapter/model/fifo.h"
#include "sim/adapter/model/transfer.h"

namespace mana::sim {

class CompletionQueue {
 public:
  // A progress CQE, which the provider answers with a doorbell once it has read it.
  struct Report {
    uint32_t qp_number;
    uint64_t serial;  // unique in the adapter
    uint64_t index;
  };

  CompletionQueue(uint32_t id, CqRequest spec, const Behaviour& behaviour);

  uint32_t id() const { return id_; }
  const CqRequest& spec() const { return spec_; }
  uint64_t producer() const { return producer_; }

  // Sets the CQE's owner bits and returns the address of its slot.
  uint64_t claim_slot(gdma::Cqe& cqe);
  // Whether an event is due for a new CQE, which disarms.
  bool take_arm();
  // A doorbell. Returns whether an event is due at once.
  bool arm(uint32_t index, bool armed);

  // Call before claim_slot().
  void note_report(uint32_t qp_number, uint64_t serial);
  // Removes the oldest report if two whole laps have been written since.
  std::optional<Report> take_overwritten_report();

  // Drivers ring a CQ before they have read five laps, and the adapter is at most one lap ahead.
  // Seven laps of silence are therefore an overrun, and the next lap would hide it from the poller.
  uint64_t unrung_cqes() const { return producer_ - rung_at_; }
  uint64_t most_unrung_cqes() const { return uint64_t{gdma::kOwnerLaps - 1} * spec_.entries; }

  uint32_t users = 0;

 private:
  uint32_t id_;
  CqRequest spec_;
  Behaviour behaviour_;
  uint64_t producer_;
  uint64_t rung_at_;  // the producer at the last doorbell
  bool armed_;
  bool has_unannounced_cqe_ = false;
  std::optional<uint32_t> last_armed_index_;
  Fifo<Report> reports_;
};

// Writes the CQEs of all CQs in batches, in the order they were made: a provider that sees one
// may rely on finding the earlier ones, in whichever CQ.
class CqeWriter {
 public:
  struct Loss {
    uint32_t qp_number;
    uint64_t address;
  };

  void add(CompletionQueue& cq, uint32_t qp_number, gdma::Cqe cqe);
  void add_event(uint32_t cq_id) { events_.push_back(cq_id); }
  // Writes, then raises the events. Appends the CQEs that could not be written to `losses`.
  void flush(Events& events, std::vector<Loss>& losses);

 private:
  struct Entry {
    gdma::Cqe cqe;
    Memory* memory;
    uint64_t address;
    uint32_t qp_number;
  };

  std::vector<Entry> entries_;
  std::vector<uint32_t> events_;
  Scatter scatter_;
};

}  // namespace mana::sim

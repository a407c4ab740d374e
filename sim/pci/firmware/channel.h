// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/pci/firmware/core.h"
#include "sim/pci/layout/registers.h"

namespace mana::sim::pci {

// The management channel, which Linux calls the hardware channel (HWC). A request is the data of a
// send WQE, and its response goes to the next receive WQE.
class Channel {
 public:
  // Tells the driver the channel's settings, by events. Throws a Refusal for a bad mailbox.
  Channel(Core& core, const Mailbox& mailbox);

  bool has_work() const { return requests_.has_next() && responses_.has_next(); }
  // Answers one request.
  void serve();

 private:
  // Returns the length of the response, or 0 if the request is too malformed to get one.
  uint32_t answer(std::span<const Sge> request_sges, std::span<const Sge> response_sges);

  Core& core_;
  PageId page_;
  EventQueue events_;
  CompletionRing completions_;
  RequestQueue responses_;
  RequestQueue requests_;
};

}  // namespace mana::sim::pci

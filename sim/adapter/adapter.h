// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "sim/adapter/clock.h"
#include "sim/adapter/commands.h"
#include "sim/adapter/config.h"
#include "sim/adapter/events.h"
#include "sim/adapter/status.h"
#include "sim/adapter/wire.h"

namespace mana::sim {

// A MANA adapter with its firmware, as a deterministic state machine: the same calls at the same
// times give the same results. One adapter serves every program. It is not thread-safe.
//
// Drive it with: ring() for each doorbell; run() until it returns false; sleep until
// next_deadline(). Commands may leave work for run() too.
class Adapter {
 public:
  Adapter(const AdapterConfig& config, Clock& clock, Wire& wire, Events& events);
  ~Adapter();

  const AdapterConfig& config() const;

  // Firmware commands. An object that another still uses cannot be destroyed.
  Reply<PageId> create_doorbell_page();
  Status destroy_doorbell_page(PageId page);

  Reply<uint32_t> create_pd(const PdRequest& request);
  Status destroy_pd(uint32_t pd);

  // These five return a key, which serves as both lkey and rkey.
  Reply<uint32_t> create_mr(const MrRequest& request);
  Reply<uint32_t> create_physical_mr(uint32_t pd);  // all of the bus, for local access
  Reply<uint32_t> create_device_mr(const DeviceMrRequest& request);
  Reply<uint32_t> create_fmr(uint32_t pd, uint32_t max_pages);
  Reply<uint32_t> create_window(uint32_t pd);
  // Takes the key that any of them returned.
  Status destroy_key(uint32_t key);
  // The DMA addresses of an MR's 4 KiB pages, counting from the page of its first byte.
  Status dma_addresses(uint32_t key, uint64_t first_page, std::span<uint64_t> addresses);

  Reply<uint32_t> create_device_memory(uint64_t length, uint64_t alignment_bytes);
  Status destroy_device_memory(uint32_t id);

  Reply<uint32_t> create_cq(const CqRequest& request);
  Status destroy_cq(uint32_t cq_id);

  Reply<QueueIds> create_qp(const QpRequest& request);
  Status modify_qp(uint32_t qp_number, const QpChange& change);
  Status destroy_qp(uint32_t qp_number);  // in any state; the QP's memory is not touched again

  // The adapter gives an Ethernet queue an id, and accepts and ignores its doorbells.
  Reply<uint32_t> create_ethernet_queue(QueueKind kind);
  Status destroy_ethernet_queue(QueueKind kind, uint32_t id);

  // The addresses from and to which the port's UD QPs may send, and its MAC.
  Status set_port_addresses(uint32_t port, const Mac& mac, std::span<const Gid> gids);

  // Whether the driver wants the error CQEs that the firmware offers. At first it does.
  void want_error_cqes(bool wanted);

  // A 64-bit store to a doorbell page.
  void ring(PageId page, uint32_t offset, uint64_t value);
  // Takes packets from somewhere other than the wire, which run() reads by itself.
  void receive(std::span<const Packet> packets);
  // Does a bounded amount of work, and says whether more can be done right away.
  bool run();
  // When run() will next have work, if nothing else happens. It may lie in the past.
  std::optional<Time> next_deadline() const;

  // A port that is down loses every packet, in both directions. Ports start up.
  Status set_port_up(uint32_t port, bool up);
  // Fails the QP as an internal fault of its responder would: an error CQE and the fatal event.
  Status inject_fatal(uint32_t qp_number);
  // The device is gone for good: no more DMA, packets or events. Objects can still be destroyed.
  void remove();

  void set_tracing(bool on);
  const Counters& counters(uint32_t port) const;  // of a port that exists
  std::vector<QpStatus> qps() const;              // by number

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace mana::sim

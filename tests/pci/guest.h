// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A minimal guest for the PCI function: its memory, and as much of a driver as the tests need.
#pragma once

#include <cstring>
#include <list>
#include <stdexcept>
#include <string>

#include "gdma/cqe.h"
#include "gdma/wqe.h"
#include "sim/pci/function.h"
#include "sim/pci/layout/entries.h"
#include "sim/pci/layout/ethernet_commands.h"
#include "sim/pci/layout/gdma_commands.h"
#include "sim/pci/layout/rdma_commands.h"
#include "tests/adapter/sparse_memory.h"

namespace mana::test {

namespace pci = sim::pci;

template <class T>
Bytes bytes_of(const T& object) {
  const auto* start = reinterpret_cast<const uint8_t*>(&object);
  return {start, start + sizeof object};
}

// What is missing is zero.
template <class T>
T object_of(Bytes bytes) {
  T object;
  bytes.resize(sizeof object);
  std::memcpy(static_cast<void*>(&object), bytes.data(), sizeof object);
  return object;
}

struct RecordedLog : pci::Log {
  void violation(std::string_view what) override { violations.append(what).append("\n"); }
  void note(std::string_view text) override { notes.append(text).append("\n"); }
  void trace(std::string_view /*line*/) override {}
  bool is_tracing() const override { return true; }

  std::string violations;
  std::string notes;
};

// One page of a queue, and the driver's position in it.
struct Ring {
  uint64_t address = 0;
  uint64_t region = 0;
  uint32_t id = 0;
  uint32_t page = 0;      // of its doorbell
  uint32_t position = 0;  // in bytes
};

class Rack;

class Guest final : public RecordedLog, private pci::Machine {
 public:
  static constexpr uint64_t kRam = 0x1'0000'0000;
  static constexpr uint32_t kRamBytes = 256 << 10;

  struct Answer {
    sim::StatusCode status;
    Bytes body;
  };
  struct Lane {
    Ring requests;
    Ring completions;
    uint64_t handle;
  };
  struct Qp {
    Ring sends;
    Ring receives;
    Ring completions;
    uint32_t key;  // the physical one
  };

  Guest(Rack& rack, uint8_t number, uint32_t clock_divisor);

  template <class T>
  void store(uint64_t offset, T value) {
    function.write(offset, std::as_bytes(std::span(&value, 1)));
  }
  // Returns the answer's header.
  uint32_t tell_mailbox(const pci::Mailbox& message);
  void establish_channel();
  void ring(const Ring& queue, uint32_t doorbell, uint32_t word);
  uint64_t allocate(uint32_t size_bytes);
  gdma::Sge buffer(const Bytes& contents);
  // `oob` has the words between the header and the list, and `flags` go into the header.
  void post(Ring& queue, uint32_t doorbell, const std::vector<gdma::Sge>& sges,
            std::vector<uint32_t> oob = {0, 0}, uint32_t flags = 0);
  // The new entries. It rings no doorbell.
  template <class Entry>
  std::vector<Entry> poll(Ring& queue) {
    std::vector<Entry> entries;
    for (;; queue.position += sizeof(Entry)) {
      const auto entry =
          object_of<Entry>(memory->get(queue.address + queue.position % 4096, sizeof(Entry)));
      if (entry.trailer >> 29 != (queue.position / 4096 + 1) % 8) return entries;
      entries.push_back(entry);
    }
  }
  void arm(const Ring& queue, uint32_t doorbell, uint32_t entry_bytes);

  // Nothing comes back from a message that the device drops.
  std::optional<Answer> send(const pci::RequestHeader& header, const Bytes& body);
  static pci::RequestHeader header_for(uint32_t code, size_t body_bytes);
  template <class Request>
  Answer ask(const Request& request, uint16_t version = 3, size_t size_bytes = sizeof(Request)) {
    Bytes body = bytes_of(request);
    body.resize(size_bytes);
    pci::RequestHeader header = header_for(Request::kCommand.code, size_bytes);
    header.request.version = version;
    if (std::optional<Answer> answer = send(header, body)) return *answer;
    throw std::runtime_error("no answer: " + violations);
  }
  // These throw unless the command succeeds.
  template <class Response, class Request>
  Response get(const Request& request) {
    const Answer answer = ask(request);
    if (answer.status != sim::StatusCode::kSuccess) throw std::runtime_error(notes);
    return object_of<Response>(answer.body);
  }
  template <class Request>
  typename Request::Response get(const Request& request) {
    return get<typename Request::Response>(request);
  }
  template <class Request>
  uint64_t make(const Request& request) {
    return get<pci::Handle>(request).value;
  }

  Ring make_ring(uint32_t size_bytes = 4096);
  // What Linux does when it loads its drivers.
  void probe();
  Lane make_lane(uint64_t vport, pci::QueueType type);
  // Both are in INIT.
  Qp make_gsi_qp();
  Qp make_rc_qp();
  void connect(const Qp& qp, const Guest& peer, uint32_t peer_qp);

  std::shared_ptr<SparseMemory> memory = std::make_shared<SparseMemory>();
  pci::Function function;
  std::vector<uint32_t> interrupts;
  sim::Mac mac;
  sim::Gid gid;
  Ring channel_events, channel_completions, responses, requests;
  uint32_t physical_key = 0;
  Ring events;  // on vector 1
  uint64_t adapter = 0;
  uint32_t page = 0;
  uint64_t pd = 0;

 private:
  void interrupt(uint32_t vector) override { interrupts.push_back(vector); }
  void take_doorbells() override {}
  Qp start_qp(uint32_t send_ring_bytes);

  Rack& rack_;
  uint64_t next_free_ = kRam;
  uint64_t request_buffer_ = allocate(4096);
  uint64_t response_buffer_ = allocate(4096);
  bool awaits_response_ = false;
};

// Guests on one switch, and on a virtual clock.
class Rack {
 public:
  explicit Rack(const sim::WireFaults& faults = {}) : network(clock, faults) {}

  // With its channel established and its drivers loaded.
  Guest& boot(uint32_t clock_divisor = 1);
  // Does all that can be done without time passing.
  void settle();

  sim::VirtualClock clock;
  pci::Switch network;
  std::list<Guest> guests;
};

inline constexpr uint32_t kSq = 0x000;  // the doorbells
inline constexpr uint32_t kRq = 0x400;
inline constexpr uint32_t kCq = 0x800;
inline constexpr uint32_t kEq = 0xff8;

}  // namespace mana::test

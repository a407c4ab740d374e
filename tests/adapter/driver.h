// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A minimal driver for the adapter's tests. It spells out every bit position instead of using
// include/gdma, so that a mistake there cannot pass for right on both sides.
#pragma once

#include <functional>
#include <memory>
#include <ostream>
#include <vector>

#include "tests/adapter/sparse_memory.h"
#include "tests/adapter/testbed.h"

namespace mana::test {

// Every driver has memory at kData, registered with all rights, and kUnregistered.
inline constexpr uint64_t kData = 0x7f00'0000'0000;
inline constexpr uint32_t kDataBytes = 1 << 20;
inline constexpr uint64_t kUnregistered = 0x7e00'0000'0000;
inline constexpr uint32_t kAllRights = sim::kLocalWrite | sim::kRemoteWrite | sim::kRemoteRead;

enum Opcode : uint32_t {
  kUdSend = 0,
  kUdSendImm = 1,
  kSend = 2,
  kSendImm = 3,
  kSendInv = 4,
  kWrite = 5,
  kWriteImm = 6,
  kRead = 7,
  kRegMr = 10,
  kLocalInv = 12,
};

struct Segment {
  uint64_t address;
  uint32_t key;
  uint32_t length;
};
using Words = std::vector<uint32_t>;

struct Work {
  Opcode opcode = kSend;
  std::vector<Segment> sges;
  uint64_t remote = 0;
  uint32_t rkey = 0;
  uint32_t operand = 0;  // an immediate or a key
  bool signaled = true;
  bool fence = false;
  bool skip_mmq_fence = false;
  uint32_t dest_qp = 0;  // UD
  uint32_t qkey = 0;
  // Change the WQE, or a READ's destination WQE, before it is written. An empty one is not posted.
  std::function<void(Words&)> spoil;
  std::function<void(Words&)> spoil_destination;
};

// The payload of a fast registration.
struct PageTable {
  std::vector<uint64_t> entries;
  uint64_t iova = 0;
  uint64_t length = 0;
  uint32_t rights = 0xcf;

  Bytes bytes() const;
};

// In the IPv6 form, with a hop limit of 9.
Bytes address_vector(const sim::Gid& from, const sim::Gid& to);

// The words of a CQE that drivers read.
struct Completion {
  uint32_t type = 0;
  uint32_t queue = 0;
  bool is_sq = false;
  uint32_t code = 0;
  uint32_t detail = 0;
  uint32_t serial = 0;
  uint32_t operand = 0;
  uint32_t wqe_bytes = 0;

  bool operator==(const Completion&) const = default;
};
std::ostream& operator<<(std::ostream& out, const Completion& completion);
using Completions = std::vector<Completion>;

struct DriverOptions {
  sim::Transport transport = sim::Transport::kRc;
  bool extended = false;
  uint32_t first_psn = 0x100;
  uint32_t mtu_bytes = 1024;
  uint32_t ring_bytes = 4096;
  uint32_t cq_entries = 64;
  uint32_t data_bytes = kDataBytes;
  sim::QpChange attributes;  // applied on the way to RTS
};

// One program with one QP, whose two sides share a CQ.
class Driver {
 public:
  static constexpr uint64_t kSendRing = 0x1000'0000;
  static constexpr uint64_t kReadRing = 0x2000'0000;
  static constexpr uint64_t kRecvRing = 0x3000'0000;
  static constexpr uint64_t kMmqRing = 0x4000'0000;
  static constexpr uint64_t kCqRing = 0x5000'0000;
  static constexpr sim::Gid kGid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, 0, 0, 1};

  explicit Driver(Testbed& bed, const DriverOptions& options = {});

  // To RTS. Nothing is armed.
  void connect_to(const Driver& peer);
  void move_to(sim::QpState state);
  sim::QpStatus status() const;

  uint32_t register_memory(uint64_t address, uint64_t length, uint32_t access);
  Segment data(uint32_t offset, uint32_t length) const { return {kData + offset, key, length}; }
  Bytes bytes(uint32_t offset, uint32_t length) const {
    return memory->get(kData + offset, length);
  }

  void post(const Work& work);
  void post_receive(const std::vector<Segment>& sges,
                    const std::function<void(Words&)>& spoil = {});
  void ring(uint32_t offset, uint32_t low, uint32_t high);
  void arm(uint32_t psn) { ring(0x408, 1 << 24 | ids.read, psn); }
  void arm_last() { arm((next_psn - 1) & 0xff'ffff); }
  void arm_cq(uint32_t index) { ring(0x800, cq, 1u << 31 | index); }
  void set_rollback(uint32_t left_units, uint32_t right_units);
  // Frees the send ring.
  void retire_all();
  Completions poll();

  std::shared_ptr<SparseMemory> memory = std::make_shared<SparseMemory>();
  sim::PageId page;
  uint32_t pd;
  uint32_t cq;
  uint32_t key;
  sim::QpRequest request;
  sim::QueueIds ids;
  uint32_t next_psn = 0;
  uint32_t next_ssn = 1;
  uint32_t send_head = 0;  // in bytes, like the next three
  uint32_t read_head = 0;
  uint32_t recv_head = 0;
  uint32_t mmq_head = 0;

 private:
  Words encode_send(const Work& work, uint32_t length);
  void post_destination(const Work& work);
  void post_to_mmq(const Work& work);
  void append(uint64_t ring_address, uint32_t& head, const Words& words);

  Testbed& bed_;
  DriverOptions options_;
  uint32_t next_rsn_ = 1;
  uint32_t next_fsn_ = 1;
  bool after_mmq_ = false;
  uint32_t left_units_ = 0;
  uint32_t cq_head_;
};

// Two connected programs.
struct Pair {
  explicit Pair(const DriverOptions& options = {},
                const sim::AdapterConfig& config = extended_adapter());

  Testbed bed;
  Driver a;
  Driver b;
};

}  // namespace mana::test

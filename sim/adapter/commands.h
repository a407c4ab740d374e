// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The arguments and results of firmware commands.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "gdma/page_table.h"
#include "sim/adapter/events.h"
#include "sim/adapter/memory.h"
#include "sim/adapter/packet.h"

namespace mana::sim {

// What a driver is told about a command. Drivers single out the last two, and treat all failures
// alike, so the value of kFailed is ours.
enum class StatusCode : uint32_t {
  kSuccess = 0,
  kFailed = 1,
  kMorePages = 0x105,  // a success, after which a page list is still incomplete
  kUnsupported = 0xffff'ffff,
};

// Firmware said no, and changed nothing. Real firmware gives no reason; this one does.
struct Refusal {
  std::string reason;
  StatusCode code = StatusCode::kFailed;
};

template <class T>
class [[nodiscard]] Reply {
 public:
  Reply(T value) : outcome_(std::move(value)) {}
  Reply(Refusal refusal) : outcome_(std::move(refusal)) {}

  explicit operator bool() const { return outcome_.index() == 0; }
  const T& operator*() const { return std::get<0>(outcome_); }
  const T* operator->() const { return &**this; }
  const Refusal& refusal() const { return std::get<1>(outcome_); }
  const std::string& reason() const { return refusal().reason; }

 private:
  std::variant<T, Refusal> outcome_;
};
struct Done {};
using Status = Reply<Done>;

// The low four bits of ibv_access_flags. Local reading is always allowed.
inline constexpr uint32_t kLocalWrite = 1;
inline constexpr uint32_t kRemoteWrite = 2;
inline constexpr uint32_t kRemoteRead = 4;

// From the adapter's own bits, which commands and page tables carry.
constexpr uint32_t access_of_rights(uint32_t rights) {
  return (rights & gdma::region_access::kLocalWrite ? kLocalWrite : 0) |
         (rights & gdma::region_access::kRemoteWrite ? kRemoteWrite : 0) |
         (rights & gdma::region_access::kRemoteRead ? kRemoteRead : 0);
}

struct PdRequest {
  bool short_number = false;  // below 2^16
  bool allow_fmr = false;
  bool allow_physical = false;
};

struct MrRequest {
  uint32_t pd = 0;
  std::shared_ptr<Memory> memory;
  uint64_t address = 0;
  uint64_t length = 0;
  uint64_t iova = 0;    // what work requests call the first byte; 0 for a zero-based MR
  uint32_t access = 0;  // other bits of ibv_access_flags are ignored
};

// Always zero-based.
struct DeviceMrRequest {
  uint32_t pd = 0;
  uint32_t device_memory = 0;
  uint64_t offset = 0;
  uint64_t length = 0;
  uint32_t access = 0;
};

struct CqRequest {
  PageId page = 0;
  std::shared_ptr<Memory> memory;
  uint64_t address = 0;
  uint32_t entries = 0;
};

struct RingBuffer {
  uint64_t address = 0;
  uint32_t size_bytes = 0;         // 0: the QP has no such ring
  std::shared_ptr<Memory> memory;  // if it is not the QP's
};

// The number of the general services QP, through which kernels make connections.
inline constexpr uint32_t kGsiQp = 1;

struct QpRequest {
  Transport transport = Transport::kRc;
  PageId page = 0;
  uint32_t pd = 0;
  uint32_t send_cq = 0;
  uint32_t recv_cq = 0;
  std::shared_ptr<Memory> memory;
  RingBuffer send_ring;       // the requester SQ, with its rollback area if it has one
  RingBuffer responder_ring;  // RC: the responder SQ
  RingBuffer read_ring;       // RC: the requester RQ
  RingBuffer recv_ring;       // the responder RQ
  RingBuffer mmq_ring;        // optional for RC, required for UC
  uint32_t max_send_wr = 0;
  uint32_t max_recv_wr = 0;
  uint32_t max_send_sge = 0;  // also decides the size of fixed WQEs
  uint32_t max_recv_sge = 0;
  bool fixed_wqes = false;
  bool is_gsi = false;  // a UD QP that gets the number kGsiQp

  Memory& memory_of(const RingBuffer& ring) const { return ring.memory ? *ring.memory : *memory; }
};

// The QP's number is `recv`.
struct QueueIds {
  uint32_t send = 0;
  uint32_t responder = 0;
  uint32_t read = 0;
  uint32_t recv = 0;
  uint32_t mmq = 0;
};

// Numbered as ibv_qp_state. Firmware refuses SQD and SQE.
enum class QpState : uint8_t { kReset, kInit, kRtr, kRts, kSqd, kSqe, kError };

// What is absent keeps its value. Old kernels never pass the last four, so a new QP has a timeout
// of 14, all remote rights, the deepest READ queue and Q_Key 0.
struct QpChange {
  std::optional<QpState> state;
  std::optional<uint32_t> port;  // from 1
  std::optional<Route> route;    // a connected QP takes only packets that mirror its two GIDs
  std::optional<uint32_t> mtu_bytes;
  std::optional<uint32_t> dest_qp;
  std::optional<uint32_t> rq_psn;
  std::optional<uint32_t> sq_psn;
  std::optional<uint32_t> max_dest_rd_atomic;
  std::optional<uint32_t> retry_count;
  std::optional<uint32_t> rnr_retry;
  std::optional<uint32_t> min_rnr_timer;
  std::optional<uint32_t> timeout;
  std::optional<uint32_t> access;
  std::optional<uint32_t> max_rd_atomic;
  std::optional<uint32_t> qkey;
};

// The number spaces from which an Ethernet queue takes its id.
enum class QueueKind : uint8_t { kSend, kRecv, kCompletion };

}  // namespace mana::sim

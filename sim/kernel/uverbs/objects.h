// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The objects that handles name. Each shares ownership of those it uses, so "in use" means that
// somebody besides the handle table owns it. Members are released from the bottom up: firmware
// lets go before memory is unpinned.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sim/kernel/uverbs/event_file.h"

namespace mana::sim::kernel {

// Runs an action when it is destroyed, or earlier on request.
class Undo {
 public:
  Undo() = default;
  explicit Undo(std::function<void()> action) : action_(std::move(action)) {}
  Undo(Undo&& other) noexcept : action_(std::exchange(other.action_, nullptr)) {}
  Undo& operator=(Undo&& other) noexcept {
    std::swap(action_, other.action_);
    return *this;
  }
  ~Undo() { run(); }

  bool pending() const { return action_ != nullptr; }
  void run() {
    if (action_) std::exchange(action_, nullptr)();
  }

 private:
  std::function<void()> action_;
};

struct Object {
  virtual ~Object() = default;
  // How much of its context's allowance it takes.
  virtual size_t weight() const { return 1; }

  uint32_t serial = 0;  // unique in the machine; `rdma resource` names it by this
};

struct Pd final : Object {
  static constexpr const char* kName = "PD";
  uint32_t number = 0;
  bool allows_fmr = false;
  Undo firmware;
};

struct Dm final : Object {
  static constexpr const char* kName = "device memory";
  uint32_t id = 0;
  uint64_t size_bytes = 0;
  Undo firmware;
};

struct Keyed : Object {
  std::shared_ptr<Pd> pd;
  std::shared_ptr<Dm> dm;
  Undo pin;  // only for the program's own memory
  uint32_t key = 0;
  Undo firmware;
};

struct Mr final : Keyed {
  static constexpr const char* kName = "MR";
  uint64_t iova = 0;
  uint64_t size_bytes = 0;
  uint64_t pinned_pages = 0;
};

struct Mw final : Keyed {
  static constexpr const char* kName = "window";
};

struct Fmr final : Keyed {
  static constexpr const char* kName = "FMR";
};

struct Ah final : Object {
  static constexpr const char* kName = "address handle";
  std::shared_ptr<Pd> pd;
};

struct Cq final : Object {
  static constexpr const char* kName = "CQ";
  // mana_ib never fills in the size that the core reports back.
  static constexpr uint32_t kReportedEntries = 0;
  uint64_t user_handle = 0;
  EventSource<ib_uverbs_comp_event_desc> completions;
  Undo pin;
  std::optional<uint32_t> rnic_id;  // an Ethernet CQ has none
  bool spent = false;               // an Ethernet CQ serves one queue, once
  Undo firmware;
};

struct Wq final : Object {
  static constexpr const char* kName = "WQ";
  std::shared_ptr<Pd> pd;
  std::shared_ptr<Cq> cq;
  Undo pin;
};

struct IndirectionTable final : Object {
  static constexpr const char* kName = "indirection table";
  size_t weight() const override { return wqs.size(); }
  std::vector<std::shared_ptr<Wq>> wqs;
};

// An Ethernet port belongs to one PD for as long as a QP holds this.
struct PortClaim {
  const Pd* pd;
};

struct Qp final : Object {
  static constexpr const char* kName = "QP";
  uint8_t type = 0;
  uint32_t number = 0;
  uint32_t port = 0;
  ProcessId process{};  // that holds its rings
  uint64_t user_handle = 0;
  EventSource<ib_uverbs_async_event_desc> events;
  std::shared_ptr<Pd> pd;
  std::shared_ptr<Cq> send_cq;
  std::shared_ptr<Cq> recv_cq;
  std::shared_ptr<IndirectionTable> table;
  std::shared_ptr<PortClaim> port_claim;
  std::vector<Undo> pins;
  std::vector<Undo> ethernet_queues;
  Undo firmware;
};

}  // namespace mana::sim::kernel

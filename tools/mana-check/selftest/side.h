// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One end of the connection that a check uses. Both ends run the check's function, each in a
// process of its own, and it tells them apart by `leads`.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <vector>

#include "tools/common/transitions.h"
#include "tools/mana-check/base/handles.h"
#include "tools/mana-check/base/report.h"
#include "tools/mana-check/selftest/link.h"
#include "tools/mana-check/selftest/ring_watcher.h"
#include "tools/mana-check/survey/provider.h"

namespace mana::check {

// What both ends can do.
struct Terms {
  uint32_t abilities;
  ibv_mtu mtu;
  uint32_t max_message_bytes;
  uint32_t max_depth;
  uint8_t max_reads;
};

struct Setting {
  Route route;
  Terms terms;
  bool leads;
  std::chrono::seconds patience;
};

// A check ends by returning, by one of these, or by failing with any other exception.
struct Skipped : std::runtime_error {
  using runtime_error::runtime_error;
};
struct OtherSideGaveUp : std::exception {};
struct TimedOut : std::runtime_error {
  using runtime_error::runtime_error;
};

void require(bool holds, const std::string& otherwise);

struct Shape {
  ibv_qp_type type = IBV_QPT_RC;
  uint32_t depth = 16;
  uint32_t send_cq_entries = 0;  // 0 stands for the depth
  uint32_t recv_cq_entries = 0;
  uint32_t sges = 1;
  uint32_t inline_bytes = 0;
  uint32_t memory_bytes = 256 << 10;
  bool holds_fmrs = false;
  bool shares_receives = false;     // in an SRQ
  bool watches_recv_rings = false;  // in place of giving that CQ a channel
};

// Bytes of a side's memory. The offset is also the wr_id of the request that moves them.
struct Extent {
  uint32_t offset = 0;
  uint32_t length = 64;
};

struct Request {
  ibv_send_wr wr;
  std::vector<ibv_sge> sges;
};

class Side {
 public:
  static constexpr uint32_t kImmediate = 0x1234'5678;
  static constexpr uint32_t kQkey = 0x1111'2222;

  Side(const Setting& setting, const Link& link, Sightings& seen);

  const bool leads;
  const Terms terms;
  std::string note;  // reported with a pass

  // Creates the QP and connects it to the other side's.
  void open(const Shape& shape = {});
  // Connects one more QP on the same CQs. The other calls then act on that one.
  void open_another_qp();
  void reconnect();
  void move_to(ibv_qp_state state) const;
  void destroy_qp();

  ibv_context* context() const { return context_.get(); }
  const Provider& provider() const { return provider_; }
  const Route& route() const { return setting_.route; }
  ibv_mr* mr() const { return mr_.get(); }
  ibv_qp* qp() const { return qp_.get(); }
  ibv_cq* send_cq() const { return send_cq_.get(); }
  ibv_cq* recv_cq() const { return recv_cq_.get(); }
  const ibv_qp_cap& granted() const { return granted_; }
  const Sightings& seen() const { return seen_; }

  // Returns once the other side has called it too, with that side's values.
  Message::Values meet(const Message::Values& values = {}) const;
  bool is_awaited() const;

  // Each side's memory starts with bytes of its own, which differ from the other's everywhere.
  uint8_t* memory(uint32_t offset) const { return static_cast<uint8_t*>(mr_->addr) + offset; }
  void restore(Extent extent) const;
  bool is_untouched(Extent extent) const;
  // The extent must hold the other side's bytes from that offset, and the next byte its own.
  void expect_arrived(Extent extent, std::optional<uint32_t> from = std::nullopt) const;

  // Signaled, and between the same offsets of the two memories.
  Request request(ibv_wr_opcode opcode, Extent extent = {}) const;
  [[nodiscard]] int try_post(std::vector<Request> list) const;
  void post(std::vector<Request> list) const;
  void post_receives(const std::vector<Extent>& list) const;

  std::optional<ibv_wc> poll(ibv_cq* cq) const;
  ibv_wc next(ibv_cq* cq) const;
  // The next completion must be of the request at this offset.
  ibv_wc expect(ibv_cq* cq, uint32_t offset, ibv_wc_status status = IBV_WC_SUCCESS) const;
  void expect_event(ibv_cq* cq) const;
  // Waits for a CQ event or an asynchronous one, and leaves it unread.
  void await_any_event() const;
  void read_async_events() const;
  // Reads asynchronous events meanwhile, as an application's event thread would.
  void wait_until(const std::function<bool()>& done, const char* what) const;

 private:
  void create_all_but_qp();
  void create_qp();
  void connect();
  void modify(tools::Transition transition, const char* what) const;
  tools::Path path() const;
  void give_up_with_other_side() const;

  const Setting& setting_;
  const Link& link_;
  Sightings& seen_;
  Shape shape_;
  Context context_;
  Provider provider_;
  Pd pd_;
  std::optional<Pages> pages_;
  Mr mr_;
  Channel channel_;
  std::optional<RingWatcher> recv_rings_;
  Cq send_cq_;
  Cq recv_cq_;
  Owned<ibv_ah, ibv_destroy_ah> ah_;
  Srq srq_;
  std::vector<Qp> earlier_qps_;
  Qp qp_;
  ibv_qp_cap granted_{};
  uint32_t other_qp_ = 0;
  uint64_t other_memory_ = 0;
  uint32_t other_key_ = 0;
};

// `count` extents of `length` bytes, one after the other.
std::vector<Extent> row(uint32_t count, uint32_t length = 64);

// Gives the adapter time for something that no completion would announce.
void settle();

}  // namespace mana::check

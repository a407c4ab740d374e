// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The two queues of a software UD QP. A send runs inside the call that posts it. The provider's
// thread does what the adapter would with an arriving datagram: it fills the oldest receive at
// once, or drops it.
#pragma once

#include "providers/mana/datapath/post/operands.h"
#include "providers/mana/soft/datagram_completions.h"
#include "providers/mana/soft/datagram_gids.h"
#include "providers/mana/soft/datagram_socket.h"
#include "providers/mana/soft/regions.h"

namespace mana::datagram {

// Where the kernel has UD, one of these serves the adapter's QPs too.
struct Destination : AddressHandle {
  Route route;
};

class Queues {
 public:
  struct Config {
    ibv_context* context;
    RegionTable& regions;
    CompletionQueue& send_cq;
    CompletionQueue& recv_cq;
    ibv_qp_cap cap;
    bool signal_all;
  };

  // What ibv_modify_qp has set. It fits one atomic word.
  struct alignas(8) Settings {
    uint32_t qkey;
    uint16_t mtu_bytes;
    uint8_t port;
    uint8_t state;
  };

  Queues(const Config& config, const Socket& socket);
  bool allocated() const;

  // The calls for the control path exclude each other. A QP that has failed leaves ERR only by
  // reset().
  void change(Settings settings);
  void reset();
  void fail();
  ibv_qp_state state() const { return ibv_qp_state(settings().state); }

  // As ibv_post_send and ibv_post_recv.
  int post(ibv_send_wr* wr, ibv_send_wr** bad_wr);
  int post(ibv_recv_wr* wr, ibv_recv_wr** bad_wr);

  // The steps of posting a send, under the mutex. `ahead` requests have passed the check and have
  // not run yet.
  kernel::PlainMutex& send_mutex() { return send_mutex_; }
  int check_room(uint32_t ahead) const;
  int check(const ibv_send_wr& wr) const;
  void run(const ibv_send_wr& wr);

  // For the provider's thread. It may leave datagrams for its next call.
  void read_socket();

 private:
  struct Receive {
    uint64_t wr_id;
    uint32_t sge_count;
  };

  Settings settings() const { return settings_.load(std::memory_order_acquire); }
  ibv_wc_status gather(const ibv_send_wr& wr, std::byte* to);
  ibv_wc_status transmit(const ibv_send_wr& wr, Settings now);
  bool is_for_us(const Header& header, size_t payload_bytes) const;

  // These need the receive lock.
  int push(const ibv_recv_wr& wr);
  void deliver(const Header& header, bool ipv4, std::span<const std::byte> message);
  void flush_receives();
  void stop();
  ibv_sge* sges_of(uint32_t slot) const { return &recv_sges_[size_t{slot} * cap_.max_recv_sge]; }

  ibv_context* const context_;
  const Socket& socket_;
  const ibv_qp_cap cap_;
  const bool signal_all_;
  std::atomic<Settings> settings_{};  // stored under the receive lock

  // It is held across system calls, and taken before either spin lock. A batch holds it too, and
  // the batches of several QPs may end in any order.
  kernel::PlainMutex send_mutex_;
  SpinLock gather_lock_;
  RegionAccess send_memory_;
  CompletionRing sent_;

  SpinLock recv_lock_;
  RegionAccess recv_memory_;
  CompletionRing received_;
  const uint32_t recv_mask_;
  const OwnedArray<Receive> receives_;
  const OwnedArray<ibv_sge> recv_sges_;
  uint32_t receives_posted_ = 0;

  GidCache gids_;
};

}  // namespace mana::datagram

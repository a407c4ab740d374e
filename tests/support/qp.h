// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "tests/support/device.h"
#include "tests/support/requests.h"
#include "tools/common/transitions.h"

namespace mana::test {

struct QpOptions {
  uint32_t send_depth = 16;
  uint32_t recv_depth = 16;
  uint32_t send_sges = 4;
  uint32_t recv_sges = 4;
  uint32_t inline_bytes = 0;
  bool signal_all = false;
  ibv_qp_type type = IBV_QPT_RC;
  uint64_t send_ops = 0;  // IBV_QP_EX_WITH_*; any of them selects ibv_create_qp_ex
  ibv_srq* srq = nullptr;
};

using tools::Path;
using tools::to_init;
using tools::to_rts;
using tools::to_state;
using tools::Transition;

// All that a peer needs in order to connect; may be sent to another process.
struct Address {
  ibv_gid gid;
  uint32_t qp_num;
};

// Here and in Qp, a path without a GID index takes MANA_TEST_GID_INDEX, or 0.
ibv_ah_attr route_to(const ibv_gid& gid, const Path& path);
Transition to_rtr(const Address& peer, const Path& path, ibv_qp_type type = IBV_QPT_RC);

ibv_qp_init_attr_ex init_attributes(ibv_pd* pd, ibv_cq* send_cq, ibv_cq* recv_cq,
                                    const QpOptions& options);
// Null, with errno set, if the provider refuses.
QpHandle try_create_qp(ibv_qp_init_attr_ex& attr);

class Qp {
 public:
  Qp(const Device& device, ibv_pd* pd, ibv_cq* send_cq, ibv_cq* recv_cq,
     const QpOptions& options = {});

  ibv_qp* get() const { return qp_.get(); }
  operator ibv_qp*() const { return get(); }
  void destroy() { qp_.reset(); }

  uint32_t number() const { return number_; }
  const ibv_qp_cap& granted() const { return granted_; }
  Address address(const Path& path = {}) const;
  ibv_qp_attr query() const;
  ibv_qp_state state() const { return query().qp_state; }

  [[nodiscard]] int try_modify(Transition transition) const;
  void modify(const Transition& transition) const;
  void move_to(ibv_qp_state state) const { modify(to_state(state)); }
  // From RESET or INIT to RTS.
  void connect_to(const Address& peer, const Path& path = {}) const;

  [[nodiscard]] int try_post(Send request) const;
  [[nodiscard]] int try_post(Recv request) const;
  [[nodiscard]] Posted try_post(std::vector<Send> chain) const;
  [[nodiscard]] Posted try_post(std::vector<Recv> chain) const;
  void post(Send request) const;
  void post(Recv request) const;
  void post(std::vector<Send> chain) const;
  void post(std::vector<Recv> chain) const;

 private:
  const Device* device_;
  QpHandle qp_;
  ibv_qp_cap granted_{};
  uint32_t number_ = 0;
};

void connect(const Qp& a, const Qp& b, const Path& path = {});

}  // namespace mana::test

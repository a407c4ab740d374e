// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Invents the requests of one QP, from INIT to RESET or destroy.
#pragma once

#include <infiniband/manadv.h>

#include <deque>

#include "tests/fault/requests.h"
#include "tests/fault/scenario.h"

namespace mana::test::fault {

// The arena as one PD sees it.
struct Domain {
  Domain(Pd owned, const Arena& arena);

  Pd pd;
  Mr everything;
  Mr read_only;
  uint32_t dead_key;
};

class Planner {
 public:
  struct Setting {
    const EndShape& shape;
    const Domain& domain;
    Arena& arena;
    Random& random;
    uint32_t flaws_per_mille;
  };

  explicit Planner(const Setting& setting) : setting_(setting), random_(setting.random) {}
  // The last three are for UD, and `ah` is null otherwise.
  void set_peer(Planner& peer, ibv_ah* ah, uint32_t qp_number, uint32_t qkey);

  // Adds one request to the drafts, or a few that belong together.
  void plan();
  // A signaled message that is sound and can be told from all others.
  Request& plan_marker();
  Receive plan_receive();
  // A SEND that no provider may accept.
  Request malformed(uint32_t sge_count) const;

  void stop_flaws() { setting_.flaws_per_mille = 0; }
  // The QP must have been reset or destroyed.
  void free_regions() { regions_.clear(); }

  // What has not been accepted yet, in the order in which to post it.
  std::deque<Request*> drafts;

 private:
  struct Region {
    Owned<manadv_fmr, manadv_free_fmr> fmr;
    const Request* invalidation = nullptr;
  };
  // What a region has been registered as.
  struct Mapping {
    Region* region;
    Area area;
    ibv_sge sge;
  };

  Request& add(ibv_wr_opcode opcode, unsigned flags = 0);
  Request& add_transfer(ibv_wr_opcode opcode, Payload payload, unsigned flags = 0);
  void set_local(Request& request, Area area, Sges sges) const;
  void set_remote(Request& request, Area area, Remote target) const;
  void make_inline(Request& request) const;
  void spoil(Request& request);

  void plan_transfer();
  void plan_relay();
  void plan_local_use();
  void plan_remote_use();
  std::optional<Mapping> add_registration();
  void add_invalidation(Region& region, uint32_t key, unsigned flags);

  uint32_t draw_length();
  Payload draw_payload(size_t size) { return setting_.arena.draw_payload(random_, size); }
  Area draw_area(uint32_t size, uint32_t max_pieces);
  Sges sges_of(const Area& area) const;
  void spoil_key(ibv_sge& sge, const Domain& domain, bool needs_rights);
  bool draws_flaw() { return random_.below(1000) < setting_.flaws_per_mille; }
  uint64_t draw_id() { return random_.next() & ~uint64_t{1}; }
  ibv_qp_type type() const { return setting_.shape.qp.type; }

  Setting setting_;
  Random& random_;
  Planner* peer_ = nullptr;
  decltype(ibv_send_wr::wr) destination_{};
  std::deque<Request> requests_;
  std::deque<Region> regions_;
  uint32_t unsignaled_run_ = 0;
};

}  // namespace mana::test::fault

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A test that plays the adapter: it reads the provider's rings and doorbells and writes its CQEs.
// What the provider does is told in words, so that one comparison shows all of it.
#pragma once

#include <gtest/gtest.h>
#include <infiniband/manadv.h>

#include <cstdint>
#include <deque>
#include <string>

#include "tests/rig/queues.h"
#include "tests/support/verbs.h"

namespace mana::test {

using gdma::VendorError;

inline constexpr uint32_t kFirstPsn = 100;
inline constexpr uint32_t kMtuBytes = 1024;
// With these, a SEND takes 64 bytes of its ring in either format.
inline constexpr QpOptions kOneSge{.send_sges = 1, .recv_sges = 1};
inline constexpr uint64_t kAllSendOps =
    IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_SEND_WITH_INV |
    IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ;

enum class Format { kLegacy, kExtended };
void PrintTo(Format format, std::ostream* out);

RigOptions played(Format format);
RigOptions played(sim::Profile profile);
// With a plain doorbell page, which is far quicker.
RigOptions unheard(Format format);

// One SGE that takes this many packets. No data moves, so it needs no memory.
Sges packets(uint32_t count);

Send signaled(uint64_t id, uint32_t packet_count = 1);
Send silent(uint64_t id, uint32_t packet_count = 1);  // an unsignaled SEND
Recv receive(uint64_t id);                            // takes 32 bytes of its ring
Send invalidation(uint64_t id);                       // signaled, of a key that no FMR has

// "1 ok, 2 remote access error, 3 flushed", by wr_id.
std::string describe(const std::vector<ibv_wc>& completions);

// The outcome of polls of this size, until one finds nothing.
std::string drain(const Cq& cq, size_t array_size);

class PlayedCq : public Cq {
 public:
  PlayedCq(const Rig& rig, const Device& device, ibv_cq* cq);

  // The outcome of one poll.
  std::string take(size_t most = 64) const { return describe(poll(most)); }

  CqRing ring;
};

class PlayedQp : public Qp {
 public:
  PlayedQp(const Rig& rig, const Device& device, ibv_pd* pd, PlayedCq& send_cq, PlayedCq& recv_cq,
           const QpOptions& options);

  // Each writes one CQE to the CQ that the adapter would choose.
  void acknowledge(uint32_t psn) const;
  void finish_mmq(uint32_t fsn) const;
  void deliver(uint32_t wqe_start_bytes, uint32_t length = 8) const;
  void fail_send(VendorError code, uint32_t psn) const;
  void fail_mmq(VendorError code, uint32_t fsn) const;
  void fail_recv(VendorError code) const;

  // All that the adapter could read.
  std::vector<uint8_t> ring_contents() const;

  QpRings rings;

 private:
  CqRing* send_ring_;
  CqRing* recv_ring_;
};

// A machine with a PD, a CQ that has a channel, and a QP in RTS that starts at kFirstPsn. On
// the `proposed` profile, the PD can hold FMRs.
class Script {
 public:
  explicit Script(Format format, const QpOptions& options = kOneSge,
                  uint32_t first_psn = kFirstPsn);
  Script(const RigOptions& rig_options, const QpOptions& options, uint32_t first_psn = kFirstPsn);

  PlayedCq& add_cq(int depth = 64);
  // In RESET.
  PlayedQp& add_qp(PlayedCq& send_cq, PlayedCq& recv_cq, const QpOptions& options = kOneSge);
  // To RTS, discarding the doorbells so far.
  PlayedQp& connect(PlayedQp& unconnected, uint32_t first_psn = kFirstPsn);

  // Those since the last call, such as "READ 32+1, SQ 64, arm 101, CQ armed at 66": a ring's
  // position in bytes and the WQEs counted, an armed PSN, a CQ's index.
  std::string doorbells();

  Rig rig;
  Device device;
  Pd pd;
  Channel channel;

 private:
  std::deque<PlayedCq> cqs_;
  std::deque<PlayedQp> qps_;

 public:
  PlayedCq& cq;
  PlayedQp& qp;
};

// A Script whose PD has registered FMRs. Another QP registered them, so `qp` is still unused.
class FmrScript : public Script {
 public:
  explicit FmrScript(const QpOptions& options = kOneSge);

  // Each call takes another FMR, so that the provider expects the request to succeed.
  Send invalidation(uint64_t id) { return wr::local_inv(id, fmrs_.at(used_++)->rkey); }

 private:
  Buffer page_;
  std::vector<Owned<manadv_fmr, manadv_free_fmr>> fmrs_;
  size_t used_ = 0;
};

// Signaled. The FMR must have been mapped.
Send registration(uint64_t id, manadv_fmr* fmr);

// The READ ring's doorbell as Script::doorbells() tells it. Only the legacy format counts the WQEs.
std::string read_bell(Format format, uint32_t position, uint32_t count);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare
#define MANA_IN_BOTH_FORMATS(Suite)                                                      \
  using Suite = testing::TestWithParam<Format>;                                          \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Format::kLegacy, Format::kExtended), \
                           testing::PrintToStringParamName())
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Prints all that a provider tells the adapter for a seeded stream of valid requests: every byte of
// every WQE, the rollback area and the doorbells, and the completions that it reports.
//
// With --reference, doorbells are first changed as docs/hardware.md says that ours differ.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <deque>
#include <string_view>

#include "gdma/doorbell.h"
#include "gdma/serial.h"
#include "gdma/wqe.h"
#include "tests/rig/queues.h"
#include "tests/support/verbs.h"

namespace mana::test {
namespace {

namespace doorbell = gdma::doorbell;

constexpr int kConnections = 24;
constexpr int kStepsPerConnection = 400;
constexpr uint32_t kLongestList = 40;
constexpr int kCqDepth = 3584;  // a ring of 4,096 for both, though only ours adds headroom

// Of Microsoft's provider, which refuses READs that do not fit.
constexpr uint32_t kReadRingBytes = 4096;

uint32_t queue_of(const Doorbell& bell) {
  return doorbell::QueueId::get(static_cast<uint32_t>(bell.value));
}

uint32_t count_of(const Doorbell& bell) {
  return doorbell::WqeCount::get(static_cast<uint32_t>(bell.value));
}

uint32_t position_of(const Doorbell& bell) {
  return static_cast<uint32_t>(bell.value >> 32);
}

// One doorbell for each ring, the receive kind first, counting all the WQEs added.
std::vector<Doorbell> one_per_ring(const std::vector<Doorbell>& bells) {
  std::vector<Doorbell> merged;
  for (const uint32_t offset : {doorbell::kRecvQueue, doorbell::kSendQueue}) {
    const Doorbell* last = nullptr;
    uint32_t count = 0;
    for (const Doorbell& bell : bells) {
      if (bell.offset != offset) continue;
      last = &bell;
      count += count_of(bell);
    }
    if (last)
      merged.push_back({offset, doorbell::work_queue(queue_of(*last), position_of(*last), count)});
  }
  return merged;
}

struct Totals {
  uint64_t wqes = 0;
  uint64_t doorbells = 0;
  uint64_t completions = 0;
};

class Connection {
 public:
  Connection(Rig& rig, const Device& device, Random& random, bool is_reference, Totals& totals)
      : rig_(rig),
        random_(random),
        is_reference_(is_reference),
        totals_(totals),
        options_{.send_depth = random.between(1, 200),
                 .recv_depth = random.between(1, 200),
                 .send_sges = random.between(1, 15),
                 .recv_sges = random.between(1, 15),
                 .signal_all = random.one_in(4)},
        path_{.mtu = static_cast<ibv_mtu>(random.between(IBV_MTU_256, IBV_MTU_4096)),
              .psn = random.one_in(2) ? 0xff'ffff - random.below(5000) : random.below(1 << 24)},
        pd_(make_pd(device)),
        channel_(make_channel(device)),
        cq_(device, kCqDepth, channel_.get()),
        cq_ring_(newest_cq_ring(rig)),
        qp_(device, pd_.get(), cq_, cq_, options_),
        rings_(newest_qp_rings(rig)),
        next_psn_(path_.psn) {
    qp_.connect_to(qp_.address(), path_);
    fmt::print("connection from PSN {:#x}\n", path_.psn);
    print(rig_.take_doorbells());
  }

  void step() {
    static constexpr std::array kSteps{&Connection::post_sends, &Connection::post_receives,
                                       &Connection::acknowledge, &Connection::deliver};
    (this->*kSteps[random_.below(kSteps.size())])();
  }

 private:
  struct Outstanding {
    gdma::Psn end_psn;
    bool signaled;
    uint32_t read_bytes;  // in the READ ring
  };

  uint32_t list_length(size_t room) {
    return std::min<size_t>(room, random_.one_in(2) ? 1 : random_.between(1, kLongestList));
  }

  // Nothing is ever transferred, so addresses and keys can use all their bits.
  Sges random_sges(uint32_t most) {
    Sges sges(random_.between(0, most));
    for (ibv_sge& sge : sges) {
      const uint32_t length = random_.one_in(8) ? 0 : random_.below(1u << random_.between(1, 15));
      sge = {random_.next(), length, random_.below(1ull << 32)};
    }
    return sges;
  }

  Send random_send() {
    const uint64_t id = random_.next();
    const Sges sges = random_sges(options_.send_sges);
    const Remote remote{random_.next(), random_.below(1ull << 32)};
    const uint32_t immediate = random_.below(1ull << 32);
    const std::array choices{
        wr::send(id, sges), wr::send_with_imm(id, sges, immediate), wr::write(id, sges, remote),
        wr::write_with_imm(id, sges, remote, immediate), wr::read(id, sges, remote)};
    Send request = choices[random_.below(choices.size())].signaled(random_.one_in(3));
    if (random_.one_in(5)) request = request.fenced();
    return random_.one_in(5) ? request.solicited() : request;
  }

  uint32_t packets_of(const Send& request) const {
    const uint32_t mtu_bytes = 128u << path_.mtu;
    uint32_t length = 0;
    for (const ibv_sge& sge : request.sges) length += sge.length;
    return std::max(1u, (length + mtu_bytes - 1) / mtu_bytes);
  }

  void post_sends() {
    std::vector<Send> list;
    for (uint32_t left = list_length(options_.send_depth - sends_.size()); left > 0; --left) {
      const Send request = random_send();
      const uint32_t read_bytes = request.wr.opcode == IBV_WR_RDMA_READ
                                      ? gdma::wqe_bytes(gdma::kSmallOobEnd, request.sges.size())
                                      : 0;
      if (read_bytes_in_use_ + read_bytes > kReadRingBytes) break;
      read_bytes_in_use_ += read_bytes;
      next_psn_ += packets_of(request);
      const bool signaled = options_.signal_all || (request.wr.send_flags & IBV_SEND_SIGNALED);
      sends_.push_back({next_psn_ - 1, signaled, read_bytes});
      list.push_back(request);
    }
    if (list.empty()) return;
    qp_.post(list);
    print_posted();
  }

  void post_receives() {
    std::vector<Recv> list(list_length(options_.recv_depth - receives_.size()));
    if (list.empty()) return;
    uint32_t start = recv_head_;
    for (Recv& request : list) {
      const uint64_t id = random_.next();
      request = wr::recv(id, random_sges(options_.recv_sges));
      receives_.push_back(start);
      start += gdma::wqe_bytes(gdma::kSmallOobEnd, request.sges.size());
    }
    qp_.post(list);
    print_posted();
  }

  void acknowledge() {
    if (sends_.empty()) return;
    gdma::Psn acked;
    for (uint32_t left = random_.between(1, sends_.size()); left > 0; --left) {
      acked = sends_.front().end_psn;
      read_bytes_in_use_ -= sends_.front().read_bytes;
      sends_.pop_front();
    }
    cq_ring_.push(cqe::psn_progress(rings_.read.name, acked.raw()));
    poll();

    std::vector<Doorbell> bells = rig_.take_doorbells();
    if (is_reference_) rearm_as_we_do(bells, acked);
    print(bells);
    maybe_arm();
  }

  // Microsoft's arms with a cursor of its own; ours with the oldest signaled request.
  void rearm_as_we_do(std::vector<Doorbell>& bells, gdma::Psn acked) const {
    const auto oldest = std::find_if(sends_.begin(), sends_.end(),
                                     [](const Outstanding& send) { return send.signaled; });
    const gdma::Psn psn = oldest == sends_.end() ? acked + 1 : oldest->end_psn;
    for (Doorbell& bell : bells) {
      if (bell.offset == doorbell::kPsnArm)
        bell.value = gdma::word_pair(static_cast<uint32_t>(bell.value), psn.raw());
    }
  }

  void deliver() {
    static constexpr std::array kTypes{gdma::CqeType::kSend, gdma::CqeType::kSendImm,
                                       gdma::CqeType::kWriteImm};
    if (receives_.empty()) return;
    for (uint32_t left = random_.between(1, receives_.size()); left > 0; --left) {
      const uint32_t length = random_.below(1 << 20);
      const gdma::CqeType type = kTypes[random_.below(kTypes.size())];
      cq_ring_.push(cqe::received(rings_.recv.name, receives_.front(), length, type,
                                  random_.below(1ull << 32)));
      receives_.pop_front();
    }
    poll();
    print(rig_.take_doorbells());
    maybe_arm();
  }

  // Only after a CQE: ours does not arm a CQ that is still armed.
  void maybe_arm() {
    if (!random_.one_in(4)) return;
    cq_.arm();
    print(rig_.take_doorbells());
  }

  void poll() {
    for (const ibv_wc& wc : cq_.poll(256)) {
      ++totals_.completions;
      fmt::print("completion {:x} status {} opcode {} qp {:x}", wc.wr_id, +wc.status, +wc.opcode,
                 wc.qp_num);
      if (wc.opcode & IBV_WC_RECV) {
        fmt::print(" length {} flags {} immediate {:x}", wc.byte_len, wc.wc_flags,
                   wc.wc_flags & IBV_WC_WITH_IMM ? wc.imm_data : 0);
      }
      fmt::print("\n");
    }
    print_rollback();
  }

  void print_posted() {
    std::vector<Doorbell> bells = rig_.take_doorbells();
    if (is_reference_) bells = one_per_ring(bells);
    for (const Doorbell& bell : bells) {
      if (bell.offset == doorbell::kSendQueue) {
        print_wqes("send", rings_.send, send_head_, position_of(bell));
      } else if (queue_of(bell) == rings_.read.name.id) {
        print_wqes("read", rings_.read, read_head_, position_of(bell));
      } else {
        print_wqes("receive", rings_.recv, recv_head_, position_of(bell));
      }
    }
    print(bells);
    print_rollback();
  }

  void print_wqes(std::string_view name, const WorkRing& ring, uint32_t& head, uint32_t end) {
    while (static_cast<int32_t>(end - head) > 0) {
      const uint32_t header = ring.word(head + gdma::wqe_header::kOffset);
      const uint32_t next =
          head + gdma::wqe_bytes(gdma::oob_end(gdma::wqe_header::Oob::get(header)),
                                 gdma::wqe_header::Sges::get(header));
      std::string line = fmt::format("{} WQE at {:x}:", name, head);
      for (; head != next; head += 4) line += fmt::format(" {:08x}", ring.word(head));
      std::puts(line.c_str());
      ++totals_.wqes;
    }
  }

  void print_rollback() const {
    const gdma::RollbackArea& area = *rings_.rollback;
    fmt::print("rollback {:x} {} left {:x} right {:x}\n", area.signature, area.size_bytes,
               area.left_units, area.right_units);
  }

  void print(const std::vector<Doorbell>& bells) {
    for (const Doorbell& bell : bells)
      fmt::print("doorbell {:03x} {:016x}\n", bell.offset, bell.value);
    totals_.doorbells += bells.size();
  }

  Rig& rig_;
  Random& random_;
  bool is_reference_;
  Totals& totals_;
  QpOptions options_;
  Path path_;
  Pd pd_;
  Channel channel_;
  Cq cq_;
  CqRing cq_ring_;
  Qp qp_;
  QpRings rings_;

  gdma::Psn next_psn_;
  std::deque<Outstanding> sends_;
  std::deque<uint32_t> receives_;  // where each starts
  uint32_t read_bytes_in_use_ = 0;
  uint32_t send_head_ = 0;
  uint32_t read_head_ = 0;
  uint32_t recv_head_ = 0;
};

void print_stream(bool is_reference) {
  Random random;
  Totals totals;
  Rig rig({.doorbells = Doorbells::kRecorded, .trace = true});
  const Device device = rig.open();
  for (int i = 0; i < kConnections; ++i) {
    Connection connection(rig, device, random, is_reference, totals);
    for (int step = 0; step < kStepsPerConnection; ++step) connection.step();
  }
  fmt::print("{} WQEs, {} doorbells, {} completions\n", totals.wqes, totals.doorbells,
             totals.completions);
}

}  // namespace
}  // namespace mana::test

int main(int argc, char** argv) {
  try {
    mana::test::print_stream(argc > 1 && argv[1] == std::string_view("--reference"));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

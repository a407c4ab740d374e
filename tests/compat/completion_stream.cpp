// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Runs seeded connections on the adapter model, ends each in one of the ways in which a connection
// can end, and prints what the provider reported as a success or as the cause of a failure.
//
// Nothing that the program does depends on a poll's result, so the adapter takes the same course
// under any provider. It prints that course too, so that the comparison would show a difference.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <stdexcept>
#include <string_view>

#include "sim/adapter/faulty_wire.h"
#include "tests/rig/rig.h"
#include "tests/support/verbs.h"

namespace mana::test {
namespace {

using std::chrono::microseconds;

constexpr uint32_t kSeedsPerEnding = 150;
constexpr uint32_t kRounds = 6;
constexpr uint32_t kLongestList = 8;
// No queue fills up, even if nothing is ever polled.
constexpr uint32_t kDepth = (kRounds + 3) * kLongestList;
constexpr uint32_t kMessageBytes = 3000;
constexpr uint32_t kBadKeyBits = 0x55'0000;

template <class T>
T pick(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random.below(choices.size())];
}

RigOptions draw_machine(Random& random, sim::Wire& wire) {
  using enum sim::Acknowledge;
  using enum sim::Profile;
  const sim::Profile profile = pick(random, {kOldest, kLegacy, kLegacy, kExtended});
  sim::AdapterConfig adapter = default_adapter(profile);
  adapter.behaviour = {.acknowledge = pick(random, {kEachBurst, kEachMessage, kEachPacket}),
                       .progress_delay = microseconds(pick(random, {0, 0, 3})),
                       .flush_cqes = !random.one_in(4)};
  // Microsoft's provider ignores the format, and what it reports must not depend on it.
  const bool extended_format = profile == kExtended && random.one_in(2);
  return {
      .profile = profile, .extended_format = extended_format, .adapter = adapter, .wire = &wire};
}

// With a small array the providers arm different PSNs, since Microsoft's moves on by one request in
// every poll. Without a flush CQE, either may then happen to have heard of more when the QP stops.
uint32_t draw_poll_size(Random& random, const sim::AdapterConfig& adapter) {
  const uint32_t size = pick(random, {1u, 2u, 3u, 2 * kDepth});
  return adapter.features.error_cqes && adapter.behaviour.flush_cqes ? size : 2 * kDepth;
}

// A request's id is its position in its queue, times two, and one more for a receive.
struct End {
  End(const Device& device, Random& random, char letter)
      : name(letter),
        pd(make_pd(device)),
        buffer(pd.get(), kMessageBytes),
        cqs{Cq(device, 4 * kDepth), Cq(device, 4 * kDepth)},
        qp(device, pd.get(), cqs[0], cqs[random.below(2)],
           {.send_depth = kDepth, .recv_depth = kDepth, .signal_all = random.one_in(6)}),
        unsignaled_percent(pick(random, {0u, 0u, 50u, 90u})) {}

  char name;
  Pd pd;
  Buffer buffer;
  std::array<Cq, 2> cqs;
  Qp qp;
  uint32_t unsignaled_percent;
  uint64_t sends = 0;
  uint64_t receives = 0;
};

// The successes that were polled only once the connection had ended.
struct Tally {
  uint64_t sends = 0;
  uint64_t receives = 0;
};

class Connection {
 public:
  struct Ending {
    std::string_view name;
    void (Connection::*cause)();
  };

  Connection(uint64_t seed, bool is_reference, Tally& tally)
      : seed_(seed), is_reference_(is_reference), tally_(tally) {
    const Path path{.mtu = ibv_mtu(random_.between(IBV_MTU_256, IBV_MTU_4096)),
                    .psn = pick(random_, {1u << 24, 1u << 23, 1000u}) - random_.between(1, 60),
                    .timeout = 6,
                    .rnr_retry = 2,
                    .min_rnr_timer = 1};
    connect(a_.qp, b_.qp, path);
  }

  void run(const Ending& ending) {
    print_setting(ending);
    const uint32_t polls_in_ten = pick(random_, {0u, 2u, 8u});
    for (uint32_t round = random_.between(1, kRounds); round > 0; --round) {
      post_traffic(a_, b_);
      if (random_.one_in(2)) post_traffic(b_, a_);
      rig_.run_for(microseconds(pick(random_, {0, 30, 2000})));
      if (random_.below(10) < polls_in_ten) poll_all();
    }
    (this->*ending.cause)();
    if (random_.one_in(2)) post_traffic(a_, b_);
    rig_.run_for(std::chrono::seconds(1));

    ended_ = true;
    if (random_.one_in(2)) read_events();
    for (int pass = 0; pass < 3; ++pass) {
      while (poll_all() > 0) continue;
      read_events();
      rig_.run_for(microseconds(10));
    }
    for (const End* end : {&a_, &b_}) print_course(*end);
    if (!rig_.violations().empty()) fail(rig_.violations().front());
  }

  void stay_connected() {}
  // NOLINTNEXTLINE(readability-make-member-function-const): all endings have one type.
  void move_to_error() { a_.qp.move_to(IBV_QPS_ERR); }
  void disconnect() {
    move_to_error();
    b_.qp.move_to(IBV_QPS_ERR);
  }
  void strike_fatal_error() { (void)rig_.adapter().inject_fatal(a_.qp.number()); }
  void cut_the_link() {
    (void)rig_.adapter().set_port_up(1, false);
    post(a_, {wr::write(0)});
  }
  void use_bad_local_key() {
    ibv_sge source = a_.buffer.sge();
    source.lkey ^= kBadKeyBits;
    post(a_, {wr::write(0, {source}, b_.buffer.remote())});
  }
  void use_bad_remote_key() {
    Remote target = b_.buffer.remote();
    target.rkey ^= kBadKeyBits;
    const ibv_wr_opcode opcode = pick(random_, {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ});
    post(a_, {wr::any(opcode, 0, {a_.buffer.sge()}, target)});
  }
  void overflow_a_receive() {
    post_receive(b_, kMessageBytes - 1);
    post(a_, {wr::send(0, {a_.buffer.sge()})});
  }
  void send_without_receive() { post(a_, {wr::send(0)}); }

 private:
  void post_traffic(End& from, End& to) {
    std::vector<Send> list(random_.between(1, kLongestList));
    for (Send& request : list) {
      const ibv_wr_opcode opcode = kDataOpcodes[random_.below(kDataOpcodes.size())];
      const uint32_t length = pick(random_, {0u, 8u, random_.between(1, kMessageBytes)});
      request = wr::any(opcode, 0, {from.buffer.sge(0, length)}, to.buffer.remote());
      request.wr.imm_data = uint32_t(random_.next());
      if (random_.one_in(8)) request = request.fenced();
      if (consumes_receive(opcode)) post_receive(to, kMessageBytes);
    }
    post(from, std::move(list));
  }

  // Microsoft's provider refuses posts in ERR, where the adapter would ignore them anyway.
  void check_post(const End& end, int error) {
    if (!is_reference_ || ask_adapter(end).state != sim::QpState::kError) check(error, "posting");
  }

  void post(End& end, std::vector<Send> list) {
    for (Send& request : list) {
      request = request.signaled(random_.below(100) >= end.unsignaled_percent);
      request.wr.wr_id = 2 * end.sends++;
    }
    check_post(end, end.qp.try_post(std::move(list)).error);
  }

  void post_receive(End& end, uint32_t length) {
    check_post(end, end.qp.try_post(wr::recv(2 * end.receives++ + 1, {end.buffer.sge(0, length)})));
  }

  void read_events() {
    while (device_.try_event()) continue;
  }

  size_t poll_all() {
    size_t count = 0;
    for (const End* end : {&a_, &b_}) {
      for (const Cq& cq : end->cqs) {
        for (const ibv_wc& wc : cq.poll(poll_size_)) {
          print(*end, wc);
          ++count;
        }
      }
    }
    return count;
  }

  // A failure goes by its vendor code, since docs/hardware.md lists statuses that differ.
  void print(const End& end, const ibv_wc& wc) {
    if (wc.status == IBV_WC_WR_FLUSH_ERR) return;
    const bool is_receive = wc.wr_id % 2;
    const std::string request = fmt::format(
        "seed {}, {} {} of {}", seed_, is_receive ? "receive" : "request", wc.wr_id / 2, end.name);
    if (wc.status != IBV_WC_SUCCESS) return fmt::print("{}: error {:#x}\n", request, wc.vendor_err);

    const sim::QpStatus adapter = ask_adapter(end);
    if (wc.wr_id / 2 >= (is_receive ? adapter.received_messages : adapter.sent_messages)) {
      fail(request + " succeeded, but is not finished");
    }
    fmt::print("{}: success, opcode {}", request, +wc.opcode);
    if (is_receive) {
      fmt::print(", length {}, immediate {:x}", wc.byte_len,
                 wc.wc_flags & IBV_WC_WITH_IMM ? wc.imm_data : 0);
    }
    fmt::print("\n");
    if (ended_) ++(is_receive ? tally_.receives : tally_.sends);
  }

  void print_setting(const Ending& ending) {
    const sim::AdapterConfig& config = rig_.adapter().config();
    fmt::print("seed {}: {}, error CQEs {}, flush CQEs {}, progress delay {} ns, polls for {}\n",
               seed_, ending.name, config.features.error_cqes, config.behaviour.flush_cqes,
               config.behaviour.progress_delay.count(), poll_size_);
  }

  void print_course(const End& end) {
    const sim::QpStatus adapter = ask_adapter(end);
    fmt::print("seed {}, adapter of {}: {}, sent {}, received {}, resent {} times\n", seed_,
               end.name, sim::to_string(adapter.state), adapter.sent_messages,
               adapter.received_messages, adapter.retransmissions);
  }

  sim::QpStatus ask_adapter(const End& end) {
    const std::vector all = rig_.adapter().qps();
    return *std::ranges::find(all, end.qp.number(), &sim::QpStatus::number);
  }

  [[noreturn]] void fail(std::string_view what) const {
    throw std::runtime_error(fmt::format("seed {}: {}", seed_, what));
  }

  uint64_t seed_;
  bool is_reference_;
  Tally& tally_;
  Random random_{seed_};
  sim::FaultyWire wire_{{.loss = pick(random_, {0.0, 0.0, 0.05}),
                         .delay = microseconds(pick(random_, {0, 10})),
                         .seed = random_.next()}};
  Rig rig_{draw_machine(random_, wire_)};
  Device device_ = rig_.open();
  End a_{device_, random_, 'a'};
  End b_{device_, random_, 'b'};
  uint32_t poll_size_ = draw_poll_size(random_, rig_.adapter().config());
  bool ended_ = false;
};

constexpr Connection::Ending kEndings[] = {
    {"no failure", &Connection::stay_connected},
    {"a move to ERR", &Connection::move_to_error},
    {"a move to ERR of both ends", &Connection::disconnect},
    {"a fatal error", &Connection::strike_fatal_error},
    {"a cut link", &Connection::cut_the_link},
    {"a bad local key", &Connection::use_bad_local_key},
    {"a bad remote key", &Connection::use_bad_remote_key},
    {"a short receive", &Connection::overflow_a_receive},
    {"a missing receive", &Connection::send_without_receive}};

void print_stream(bool is_reference) {
  uint64_t seed = announced_seed();
  for (const Connection::Ending& ending : kEndings) {
    Tally tally;
    for (uint32_t i = 0; i < kSeedsPerEnding; ++i)
      Connection(seed++, is_reference, tally).run(ending);
    fmt::print(stderr, "After {}, {} provider reported success for {} requests and {} receives.\n",
               ending.name, is_reference ? "Microsoft's" : "our", tally.sends, tally.receives);
    if (std::min(tally.sends, tally.receives) < kSeedsPerEnding) {
      throw std::runtime_error("That is too few to compare.");
    }
  }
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

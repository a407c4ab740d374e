// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Control verbs inside and outside poll batches, on CQs that all threads share. The seed fixes what
// each thread does, though not how they interleave. A deadlock shows as a hang.
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <deque>

#include "tests/stress/workers.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

constexpr size_t kThreads = 4;
constexpr size_t kCqs = 3;
constexpr size_t kQpsPerThread = 2;
constexpr int kRounds = 150;
constexpr size_t kMostOpenRequests = 6;  // of one QP
constexpr int kLeastCqDepth = kThreads * (kQpsPerThread * kMostOpenRequests + 1);

// A request's id is the address of this. Whichever thread polls the completion books it here.
struct Fate {
  static constexpr int kOpen = -1;

  bool is_open() const { return status.load(std::memory_order_relaxed) == kOpen; }
  bool has_succeeded() const { return status.load(std::memory_order_relaxed) == IBV_WC_SUCCESS; }

  std::atomic<int> status = kOpen;
  std::atomic<uint64_t> dropped_at = UINT64_MAX;  // by RESET or destroy, on Commons::drops
};

// What the threads share. Orders are as weak as the checks allow, so that they hide few races from
// ThreadSanitizer.
struct Commons {
  Commons() {
    while (cqs.size() < kCqs) cqs.push_back(make_extended_cq(device, kLeastCqDepth, channel.get()));
    // Destroying a QP withdraws its unread event, which would leave a blocking read stuck.
    if (fcntl(device.context()->async_fd, F_SETFL, O_NONBLOCK)) check(errno, "fcntl");
  }

  // `drops_before` was read before the completion was asked for. An id of 0 is a primer's.
  static void book(const ibv_wc& wc, uint64_t drops_before) {
    if (wc.wr_id == 0) return;
    Fate& fate = *reinterpret_cast<Fate*>(wc.wr_id);
    EXPECT_EQ(fate.status.exchange(wc.status, std::memory_order_relaxed), Fate::kOpen) << wc;
    EXPECT_GE(fate.dropped_at.load(std::memory_order_relaxed), drops_before)
        << "after RESET or destroy: " << wc;
  }

  void poll_all() const {
    for (const Cq& cq : cqs) {
      const uint64_t drops_before = drops;
      for (const ibv_wc& wc : cq.poll(4)) book(wc, drops_before);
    }
  }

  void serve_events() {
    greetings_heard = greetings.load();
    while (try_cq_event(channel.get())) continue;
    if (const auto event = device.try_event()) {
      EXPECT_EQ(event->event_type, IBV_EVENT_QP_FATAL);
      fatal_events.fetch_add(1, std::memory_order_relaxed);
    }
    nap();
  }

  // ThreadSanitizer cannot see that the kernel puts a QP's event after its creation.
  void greet_event_thread() {
    const uint64_t greeting = ++greetings;
    device.wait_until([&] { return greetings_heard.load(std::memory_order_relaxed) >= greeting; },
                      "the event thread");
  }

  Device device;
  Pd pd = make_pd(device);
  Buffer buffer{pd.get(), 8};
  Channel channel = make_channel(device);
  std::vector<Cq> cqs;
  std::atomic<uint64_t> drops = 0;
  std::atomic<uint64_t> greetings = 0;
  std::atomic<uint64_t> greetings_heard = 0;
  std::atomic<uint64_t> fatal_events = 0;
};

// One thread, with QPs that it alone modifies. Each is connected to itself.
class Actor {
 public:
  Actor(Commons& commons, uint64_t seed) : commons_(commons), random_(seed) {
    for (const Cq& cq : commons.cqs) {
      const Qp& primer = primers_.emplace_back(commons.device, commons.pd.get(), cq, cq,
                                               QpOptions{.send_depth = 1, .recv_depth = 1});
      primer.connect_to(primer.address());
      primer.move_to(IBV_QPS_ERR);
    }
    while (subjects_.size() < kQpsPerThread) subjects_.push_back({make_qp()});
  }

  // Nested batches are opened in one order, as an application would have to.
  void run() {
    for (int round = 0; round < kRounds; ++round) {
      std::vector<OpenBatch> batches;
      for (size_t cq = 0; cq < kCqs; ++cq) {
        if (random_.one_in(3)) batches.push_back(open_batch(cq));
      }
      Subject& subject = subjects_[random_.below(subjects_.size())];
      for (uint32_t left = random_.between(1, 4); left > 0; --left) {
        (this->*kVerbs[random_.below(kVerbs.size())])(subject);
        for (const OpenBatch& batch : batches) take_next(batch);
      }
      batches.clear();
      if (random_.one_in(4)) expect_all_to_end(subject);
    }
    for (Subject& subject : subjects_) expect_all_to_end(subject);
  }

  size_t successes() const { return std::ranges::count_if(fates_, &Fate::has_succeeded); }

 private:
  enum class Phase { kReset, kHealthy, kDoomed, kStopped };

  struct Subject {
    Qp qp;
    Phase phase = Phase::kReset;
    std::vector<Fate*> requests;  // since RESET
  };

  const Cq& any_cq() { return commons_.cqs[random_.below(kCqs)]; }

  // The deep ones make a CQ that was resized add a ring.
  Qp make_qp() {
    const uint32_t depth = random_.one_in(4) ? 300 : kMostOpenRequests;
    const Cq& send_cq = any_cq();
    const Cq& recv_cq = any_cq();
    return {commons_.device, commons_.pd.get(), send_cq, recv_cq, {depth, depth}};
  }

  // A flushed receive gives the batch something to start with, unless another thread takes it.
  OpenBatch open_batch(size_t cq) {
    OpenBatch batch;
    commons_.device.wait_until(
        [&] {
          const int error = primers_[cq].try_post(wr::recv(0));
          if (error != ENOMEM) check(error, "posting to a primer");
          const uint64_t drops_before = commons_.drops;
          batch = try_start_batch(commons_.cqs[cq]);
          if (batch) Commons::book(read_completion(batch.get()), drops_before);
          return batch != nullptr;
        },
        "a completion");
    return batch;
  }

  void take_next(const OpenBatch& batch) const {
    const uint64_t drops_before = commons_.drops;
    if (advance(batch)) Commons::book(read_completion(batch.get()), drops_before);
  }

  uint64_t add_request(Subject& subject) {
    return reinterpret_cast<uint64_t>(subject.requests.emplace_back(&fates_.emplace_back()));
  }

  static size_t open_requests(const Subject& subject) {
    return std::ranges::count_if(subject.requests, &Fate::is_open);
  }

  void note_drop(Subject& subject) {
    const uint64_t now = commons_.drops++;
    for (Fate* fate : std::exchange(subject.requests, {})) {
      fate->dropped_at.store(now, std::memory_order_relaxed);
    }
    subject.phase = Phase::kReset;
  }

  void replace(Subject& subject) {
    subject.qp.destroy();
    note_drop(subject);
    subject.qp = make_qp();
  }

  void reset(Subject& subject) {
    subject.qp.move_to(IBV_QPS_RESET);
    note_drop(subject);
  }

  // A new PSN keeps out the packets of the connection before.
  void connect(Subject& subject) {
    if (subject.phase != Phase::kReset) return;
    subject.qp.connect_to(subject.qp.address(), {.psn = random_.below(1 << 24)});
    subject.phase = Phase::kHealthy;
  }

  void stop(Subject& subject) {
    connect(subject);
    subject.qp.move_to(IBV_QPS_ERR);
    subject.phase = Phase::kStopped;
  }

  // It leaves room for the request that dooms the QP.
  void post(Subject& subject) {
    connect(subject);
    if (open_requests(subject) + 2 >= kMostOpenRequests) return;
    subject.qp.post(wr::recv(add_request(subject)));
    subject.qp.post(wr::send(add_request(subject)));
  }

  // The QP fails as a responder, which raises an event. Unless that is awaited, it races with the
  // next verbs.
  void doom(Subject& subject) {
    connect(subject);
    if (subject.phase != Phase::kHealthy) return;
    commons_.greet_event_thread();
    const auto events = [&] { return commons_.fatal_events.load(std::memory_order_relaxed); };
    const uint64_t events_before = events();
    subject.qp.post(wr::write(add_request(subject), {commons_.buffer.sge()}, {}));
    subject.phase = Phase::kDoomed;
    if (random_.one_in(2)) return;
    commons_.device.wait_until([&] { return events() > events_before; }, "QP_FATAL");
  }

  void query(Subject& subject) {
    const ibv_qp_state state = subject.qp.state();
    if (subject.phase == Phase::kDoomed && state == IBV_QPS_RTS) return;
    constexpr std::array kStates{IBV_QPS_RESET, IBV_QPS_RTS, IBV_QPS_ERR, IBV_QPS_ERR};
    EXPECT_EQ(state, kStates[size_t(subject.phase)]);
  }

  // EBUSY says that deep QPs could overrun the ring on which they were created.
  void resize(Subject& /*subject*/) {
    const Cq& cq = any_cq();
    const int error = ibv_resize_cq(cq, kLeastCqDepth << random_.below(5));
    EXPECT_TRUE(error == 0 || error == EBUSY) << errno_name(error);
  }

  void arm(Subject& /*subject*/) { any_cq().arm(); }

  void expect_all_to_end(const Subject& subject) const {
    commons_.device.wait_until(
        [&] {
          commons_.poll_all();
          return open_requests(subject) == 0;
        },
        "a QP's completions");
    if (subject.phase != Phase::kHealthy) return;
    for (const Fate* fate : subject.requests) EXPECT_TRUE(fate->has_succeeded());
  }

  static constexpr std::array kVerbs{&Actor::post,  &Actor::post,  &Actor::post, &Actor::replace,
                                     &Actor::reset, &Actor::stop,  &Actor::doom, &Actor::query,
                                     &Actor::arm,   &Actor::resize};

  Commons& commons_;
  Random random_;
  std::deque<Fate> fates_;
  std::vector<Qp> primers_;  // one in ERR on each CQ
  std::vector<Subject> subjects_;
};

TEST(Batches, V86_ControlVerbsRunInsideAndBesideBatchesOnSharedCqs) {
  Random random;
  Commons commons;
  std::deque<Actor> actors;
  while (actors.size() < kThreads) actors.emplace_back(commons, random.next());
  {
    Workers event_thread;
    event_thread.loop([&] { commons.serve_events(); });
    Workers workers;
    for (Actor& actor : actors) workers.run([&actor] { actor.run(); });
  }
  EXPECT_GT(commons.fatal_events.load(), 0U);
  for (const Actor& actor : actors) EXPECT_GT(actor.successes(), 0U);
}

}  // namespace
}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench/two_threads.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <thread>

#include "bench/interfaces.h"
#include "bench/written_lines.h"

namespace mana::bench {
namespace {

// The threads tell each other how far they are only this often, so that the harness's own cache
// misses stay small beside the provider's.
constexpr uint32_t kBatch = 32;

class alignas(2 * kCacheLineBytes) Progress {
 public:
  void publish(uint32_t count) { count_.store(count, std::memory_order_release); }

  void await(uint32_t count) const {
    for (uint32_t spins = 0; count_.load(std::memory_order_acquire) < count; ++spins) {
      if (spins > 10'000) std::this_thread::yield();
    }
  }

 private:
  std::atomic<uint32_t> count_{0};
};

// To the nth of the CPUs that the process had at first.
void pin_thread(int nth) {
  static const cpu_set_t allowed = [] {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
  }();
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed) || nth-- != 0) continue;
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
  }
}

}  // namespace

// A failure in either thread ends the program, since the other would wait for ever.
void post_and_poll_in_two_threads(Stage& stage, uint32_t operations) {
  const uint32_t window = stage.shape().queue_depth;
  Progress posted;
  Progress polled;
  Lane& lane = stage.lanes().front();
  pin_thread(0);
  std::thread posting([&, own_lane = lane] {
    pin_thread(1);
    ClassicInterface::Sender<kOneWrite> sender(stage.buffer());
    for (uint32_t id = 0; id < operations;) {
      polled.await(std::max(id + kBatch, window) - window);
      for (uint32_t i = 0; i < kBatch; ++i) sender.post(own_lane, id++);
      posted.publish(id);
    }
  });

  ClassicInterface::Poller poller(stage.cq());
  for (uint32_t id = 0; id < operations;) {
    posted.await(id + kBatch);
    for (uint32_t i = 0; i < kBatch; ++i) {
      lane.acknowledge(1);
      poller.take(1, id++);
    }
    polled.publish(id);
  }
  posting.join();
}

// Goes round the queue twice, so that every slot is used again after it was polled.
uint32_t lines_written_by_both_sides(Stage& stage) {
  ClassicInterface::Sender<kOneWrite> sender(stage.buffer());
  ClassicInterface::Poller poller(stage.cq());
  Lane& lane = stage.lanes().front();
  std::set<uintptr_t> by_posting;
  std::set<uintptr_t> by_polling;
  for (uint32_t id = 0; id < 2 * stage.shape().queue_depth; ++id) {
    by_posting.merge(written_lines([&] { sender.post(lane, id); }));
    lane.acknowledge(1);
    by_polling.merge(written_lines([&] { poller.take(1, id); }));
  }
  by_posting.erase(reinterpret_cast<uintptr_t>(stage.first_rings().rollback) / kCacheLineBytes);
  return std::count_if(by_posting.begin(), by_posting.end(),
                       [&](uintptr_t line) { return by_polling.contains(line); });
}

}  // namespace mana::bench

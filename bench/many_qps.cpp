// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench/many_qps.h"

#include <ctime>

#include "bench/interfaces.h"
#include "tests/rig/interpose.h"
#include "tests/support/heap.h"

namespace mana::bench {
namespace {

class MemoryMeter final : test::MappingWatcher {
 public:
  MemoryMeter() { test::set_mapping_watcher(this); }
  ~MemoryMeter() { test::set_mapping_watcher(nullptr); }

  size_t growth_bytes() const { return test::heap_bytes() - first_heap_bytes_ + mapped_bytes_; }

 private:
  static size_t in_whole_pages(size_t size_bytes) {
    return (size_bytes + test::kPageBytes - 1) / test::kPageBytes * test::kPageBytes;
  }

  bool may_map(const void* /*caller*/) override { return true; }
  void mapped(const void* /*caller*/, void* /*start*/, size_t size_bytes) override {
    mapped_bytes_ += in_whole_pages(size_bytes);
  }
  void unmapped(void* /*start*/, size_t size_bytes) override {
    mapped_bytes_ -= in_whole_pages(size_bytes);
  }

  size_t first_heap_bytes_ = test::heap_bytes();
  size_t mapped_bytes_ = 0;
};

template <class Work>
double milliseconds_of(Work work) {
  const std::clock_t start = std::clock();
  work();
  return 1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void create_with_work(Stage& stage, uint32_t count) {
  ClassicInterface::Sender<kOneWrite> sender(stage.buffer());
  Receiver<1> receiver(stage);
  for (uint32_t id = 0; id < count; ++id) {
    stage.add_lane();
    sender.post(stage.lanes().back(), id);
    receiver.post(stage.lanes().back(), id);
  }
}

void flush_all(Stage& stage) {
  test::Transition to_error = test::to_state(IBV_QPS_ERR);
  for (const Lane& lane : stage.lanes())
    test::check(ibv_modify_qp(lane.qp, &to_error.attr, to_error.mask), "ibv_modify_qp");

  std::array<ibv_wc, kLongestList> completions{};
  size_t flushed = 0;
  for (int count; (count = ibv_poll_cq(stage.cq(), kLongestList, completions.data())) > 0;) {
    for (int i = 0; i < count; ++i) flushed += completions[i].status == IBV_WC_WR_FLUSH_ERR;
  }
  expect(flushed == 2 * stage.lanes().size(), "not every request was flushed");
}

}  // namespace

// Of many, so that tables and pools are shared out. A CQ of the usual size is made whole at once,
// so only the rings that it has to add count.
QpMemory memory_per_qp(Shape shape) {
  constexpr uint32_t kQps = 256;
  shape.qps = 0;
  Stage stage(Variant::kLegacy, shape);
  const MemoryMeter meter;
  for (uint32_t i = 0; i < kQps; ++i) stage.add_lane();
  const double bytes = static_cast<double>(meter.growth_bytes()) / kQps;
  return {bytes, static_cast<double>(stage.first_rings().read.size_bytes),
          static_cast<double>(stage.first_staging().size()) * shape.srq_message_bytes};
}

LifeMilliseconds life_of_qps(uint32_t count) {
  Stage stage(Variant::kLegacy, {.qps = 0, .queue_depth = 4, .cq_depth = 8 * count});
  return {milliseconds_of([&] { create_with_work(stage, count); }),
          milliseconds_of([&] { flush_all(stage); }),
          milliseconds_of([&] { stage.keep_first_lanes(0); })};
}

}  // namespace mana::bench

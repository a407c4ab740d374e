// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Sizes past the device's limits, and memory that runs out.
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "tests/support/fixture/shared.h"

namespace mana::test {
namespace {

// While it lives, the address space can grow by `room_bytes` and no more.
class MemoryCap {
 public:
  explicit MemoryCap(size_t room_bytes) {
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit capped{pages * getpagesize() + room_bytes, before_.rlim_max};
    if (setrlimit(RLIMIT_AS, &capped)) check(errno, "setrlimit");
  }
  MemoryCap(const MemoryCap&) = delete;
  ~MemoryCap() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

class Limits : public Pair {
 protected:
  int refusal_of(const QpOptions& options) const {
    return qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, options));
  }
  int cq_refusal(int depth) const {
    return refusal<ibv_destroy_cq>(ibv_create_cq(device.context(), depth, nullptr, nullptr, 0));
  }

  ibv_device_attr limits = device.attributes();
};

// A provider that allocated before it checked would say ENOMEM, as it does for the largest CQ.
TEST_F(Limits, SizesPastThemAreRefusedBeforeAnythingIsAllocated) {
  const MemoryCap cap(900 << 10);
  ASSERT_EQ(cq_refusal(limits.max_cqe), ENOMEM);
  for (const int depth : {limits.max_cqe + 1, 1 << 24, (1 << 26) + 1, INT32_MAX}) {
    EXPECT_EQ(cq_refusal(depth), EINVAL) << depth;
    EXPECT_EQ(ibv_resize_cq(a.send_cq, depth), EINVAL) << depth;
  }
  for (const uint32_t size : {1U << 20, 1U << 27, 1U << 31, UINT32_MAX}) {
    for (uint32_t QpOptions::*field :
         {&QpOptions::send_depth, &QpOptions::recv_depth, &QpOptions::send_sges,
          &QpOptions::recv_sges, &QpOptions::inline_bytes}) {
      QpOptions options{.send_depth = 1024, .recv_depth = 1024};
      options.*field = size;
      EXPECT_EQ(refusal_of(options), EINVAL) << size;
    }
  }
  EXPECT_TRUE(carries_traffic(a, b));
}

// For `mana-sim run --memlock`. Each lap gets as far as the last, so a refusal leaves nothing
// pinned.
TEST_F(Limits, Memlock_RunningOutIsEnomemAndLosesNothing) {
  const Cq cq(device, 4096);
  const auto count_qps_that_fit = [&] {
    std::vector<QpHandle> qps;
    do {
      ibv_qp_init_attr_ex attr = init_attributes(a.pd.get(), cq, cq, {200, 1, 4, 4, 256});
      qps.push_back(try_create_qp(attr));
    } while (qps.back() && qps.size() < 1000);
    EXPECT_EQ(qps.back() ? 0 : errno, ENOMEM);
    EXPECT_TRUE(carries_traffic(a, b));
    return qps.size() - 1;
  };
  const size_t fitting = count_qps_that_fit();
  EXPECT_GT(fitting, 5U);
  for (int lap = 0; lap < 3; ++lap) EXPECT_EQ(count_qps_that_fit(), fitting);
}

using SrqLimits = SharedPair;

TEST_F(SrqLimits, Memlock_ABufferThatCannotBeStagedLeavesTheSrqUsable) {
  const Link link = make_link();
  ibv_sge huge = inbox.sge();
  huge.length = 8 << 20;
  EXPECT_EQ(srq.try_post({wr::recv(1, {huge})}).error, ENOMEM);
  srq.post(buffer(0));
  deliver(link, 0);
  EXPECT_TRUE(receives(link, arrivals, 0, 0));
}

}  // namespace
}  // namespace mana::test

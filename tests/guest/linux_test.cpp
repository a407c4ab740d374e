// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What only a real kernel has: pinned pages, and a driver that cleans up and can be unbound.
// These tests change the machine, so they are for the guest alone. test_linux.py prepares it.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
#include <string>

#include "tests/guest/proc.h"
#include "tests/support/fixture/child.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

constexpr size_t kMib = 1 << 20;

size_t pinned_bytes() {
  return number_in("/proc/self/status", "VmPin:") << 10;
}

class Pages {
 public:
  explicit Pages(size_t size_bytes, int flags = 0) : bytes(map(nullptr, size_bytes, flags)) {}
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(bytes.data(), bytes.size()); }

  // Unmaps the pages, and puts fresh ones at their address.
  void replace() const { map(bytes.data(), bytes.size(), MAP_FIXED); }

  const std::span<uint8_t> bytes;

 private:
  static std::span<uint8_t> map(void* at, size_t size_bytes, int flags) {
    void* start =
        mmap(at, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    if (start == MAP_FAILED) check(errno, "mmap");
    return {static_cast<uint8_t*>(start), size_bytes};
  }
};

class Linux : public Pair {
 protected:
  void SetUp() override { ASSERT_NE(getenv("MANA_GUEST"), nullptr) << "use scripts/guest"; }

  Mr try_register(std::span<uint8_t> bytes) const {
    return Mr(ibv_reg_mr(b.pd.get(), bytes.data(), bytes.size(), kFullAccess));
  }

  // Moves the whole of `near` to or from the start of `far`.
  void transfer(ibv_wr_opcode opcode, const Buffer& near, const Mr& far) const {
    ASSERT_TRUE(far);
    a.qp.post(wr::any(opcode, 1, {near.sge()}, {reinterpret_cast<uint64_t>(far->addr), far->rkey}));
    ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
  }

  void expect_both_ways(std::span<uint8_t> bytes) const {
    const Mr mr = try_register(bytes);
    const Buffer near(a.pd.get(), bytes.size());
    near.fill(1);
    transfer(IBV_WR_RDMA_WRITE, near, mr);
    EXPECT_TRUE(holds(bytes, 1));
    fill(bytes, 2);
    transfer(IBV_WR_RDMA_READ, near, mr);
    EXPECT_TRUE(near.holds(2));
  }
};

// It runs as an ordinary user with a limit on locked memory.
class Limited : public Linux {
 protected:
  static size_t room_bytes() {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur - pinned_bytes();
  }
};

TEST_F(Limited, RegistrationStopsAtTheLimitAndResumesBelowIt) {
  const Pages pages(room_bytes() + kPageBytes);
  EXPECT_FALSE(try_register(pages.bytes));
  EXPECT_EQ(errno, ENOMEM);
  Mr all = try_register(pages.bytes.subspan(kPageBytes));
  ASSERT_TRUE(all);
  EXPECT_FALSE(try_register(pages.bytes.first(1)));
  EXPECT_TRUE(carries_traffic(a, b));
  all.reset();
  expect_both_ways(pages.bytes.first(kPageBytes));
}

TEST_F(Limited, AQueueThatDoesNotFitLeavesNothingPinned) {
  const Cq cq(device, 4096);
  const size_t before = pinned_bytes();
  const Pages pages(room_bytes());
  // Each page more lets the creation get further, until all of its rings fit.
  int error = ENOMEM;
  for (size_t spare = 0; error == ENOMEM; spare += kPageBytes) {
    const Mr ballast = try_register(pages.bytes.subspan(spare));
    ASSERT_TRUE(ballast);
    error = qp_refusal(init_attributes(a.pd.get(), cq, cq, {.inline_bytes = 64}));
    ASSERT_TRUE(spare > 0 || error == ENOMEM);
    if (error) {
      ASSERT_EQ(room_bytes(), spare);
    }
  }
  EXPECT_EQ(error, 0);
  EXPECT_EQ(pinned_bytes(), before);
}

TEST_F(Linux, AfterForkTheAdapterWritesToTheParentAlone) {
  const Pages pages(a.buffer.size());
  fill(pages.bytes, 1);
  const Mr mr = try_register(pages.bytes);
  Child child([&](const Line& parent) {
    parent.hear<bool>();
    parent.say(holds(pages.bytes, 1));
  });
  fill(pages.bytes, 2);  // Copying on this write would part the parent from the pinned pages.
  a.buffer.fill(3);
  transfer(IBV_WR_RDMA_WRITE, a.buffer, mr);
  EXPECT_TRUE(holds(pages.bytes, 3));
  child.say(true);
  EXPECT_TRUE(child.hear<bool>());
}

TEST_F(Linux, ReservedHugePagesCarryDataFromAnyOffset) {
  const Pages pages(6 * kMib, MAP_HUGETLB);
  expect_both_ways(pages.bytes.first(2 * kMib));
  expect_both_ways(pages.bytes.subspan(kMib + 123, 3 * kMib + 1));
}

TEST_F(Linux, TransparentHugePagesCarryDataBesideSmallOnes) {
  const Pages pages(5 * kMib + kPageBytes);
  ASSERT_EQ(madvise(pages.bytes.data(), pages.bytes.size(), MADV_HUGEPAGE), 0);
  std::ranges::fill(pages.bytes, 0);
  ASSERT_GT(number_in("/proc/self/smaps_rollup", "AnonHugePages:"), 0u);
  expect_both_ways(pages.bytes.subspan(77));
}

TEST_F(Linux, ARegionKeepsItsPagesWhenTheyAreUnmapped) {
  const Pages pages(a.buffer.size());
  fill(pages.bytes, 1);
  const Mr mr = try_register(pages.bytes);
  pages.replace();
  fill(pages.bytes, 2);

  transfer(IBV_WR_RDMA_READ, a.buffer, mr);
  EXPECT_TRUE(a.buffer.holds(1));
  a.buffer.fill(3);
  transfer(IBV_WR_RDMA_WRITE, a.buffer, mr);
  EXPECT_TRUE(holds(pages.bytes, 2));
}

// Linux warns about an event for a CQ that it has begun to destroy, and a warning ends the guest.
TEST_F(Linux, AWakeUpOfSoftwareUdDoesNotOutliveItsCq) {
  const Channel channel = make_channel(device);
  for (int round = 0; round < 2000; ++round) {
    const Cq cq(device, 2, channel.get());
    const Qp qp = a.make_qp(cq, cq, {.type = IBV_QPT_UD});
    qp.connect_to({});
    qp.move_to(IBV_QPS_ERR);
    qp.post(wr::recv(1));
    cq.arm();
    ASSERT_TRUE(yields(cq, flushed(1)));
  }
}

TEST_F(Linux, AKilledProcessFailsItsPeerAndReturnsItsPages) {
  constexpr size_t kDepth = 16;
  a.renew({});
  const Buffer near(a.pd.get(), 4 * kMib);
  const size_t before = pinned_pages();
  Child child([&](const Line& parent) {
    const Device own;
    const Endpoint side(own, Role::kResponder);
    const Buffer far(side.pd.get(), near.size());
    parent.say(side.qp.address());
    side.qp.connect_to(parent.hear<Address>());
    parent.say(far.remote());
    parent.hear<bool>();
  });
  a.qp.connect_to(child.hear<Address>());
  child.say(a.qp.address());
  const Send write = wr::write(0, {near.sge()}, child.hear<Remote>());
  a.qp.post(repeat(write, kDepth));
  ASSERT_EQ(a.send_cq.wait().status, IBV_WC_SUCCESS);
  ASSERT_GE(pinned_pages(), before + near.size() / kPageBytes);

  child.kill();
  a.qp.post(write);
  EXPECT_NE(a.send_cq.wait(kDepth).back().status, IBV_WC_SUCCESS);
  EXPECT_EQ(pinned_pages(), before);
  reconnect();
  EXPECT_TRUE(carries_traffic(a, b));
}

// The device does not come back. The fixture's destructors check that everything can be destroyed,
// given RDMAV_ALLOW_DISASSOC_DESTROY.
using Unbinding = Linux;

TEST_F(Unbinding, UnderTrafficEveryRequestCompletes) {
  namespace fs = std::filesystem;
  const fs::path function = fs::canonical("/sys/class/infiniband/mana_0/device");
  device.set_patience_seconds(120);
  std::future<void> unbinding;
  bool is_gone = false;
  size_t flushed_rounds = 0;
  while (flushed_rounds < 2) {
    a.qp.post(repeat(prepare(IBV_WR_RDMA_WRITE, 0, a.buffer.size()), 16));
    std::vector<ibv_wc> done;
    device.wait_until(
        [&] {
          while (const auto event = device.try_event())
            is_gone |= event->event_type == IBV_EVENT_DEVICE_FATAL;
          for (const ibv_wc& wc : a.send_cq.poll()) done.push_back(wc);
          return done.size() >= 16;
        },
        "the end of every request");
    const size_t good = std::ranges::count(done, IBV_WC_SUCCESS, &ibv_wc::status);
    for (size_t at = 0; at < done.size(); ++at) {
      ASSERT_EQ(done[at].wr_id, at);
      ASSERT_EQ(done[at].status == IBV_WC_SUCCESS, at < good);
    }
    flushed_rounds += is_gone && good == 0;
    if (unbinding.valid()) continue;
    ASSERT_EQ(good, done.size());
    unbinding = std::async(std::launch::async, [&] {
      std::ofstream(function / "driver/unbind") << function.filename().native();
    });
  }
  unbinding.get();
  EXPECT_FALSE(exists(function / "driver"));
  EXPECT_EQ(refusal<ibv_dealloc_pd>(ibv_alloc_pd(device.context())), EIO);
}

}  // namespace
}  // namespace mana::test

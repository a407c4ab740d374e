// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Fast registration on mana_ib with our addition, against Linux's software RoCE device. These tests
// change the machine, so they are for the guest alone. test_patched.py prepares it.
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <string>

#include "tests/contract/fmr/fixture.h"
#include "tests/guest/proc.h"
#include "tests/support/fixture/child.h"

namespace mana::test {
namespace {

Pd make_fmr_pd(const Device& device) {
  return Pd(checked(manadv_alloc_fmr_pd(device.context()), "manadv_alloc_fmr_pd"));
}

struct Host {
  void register_pages(const Fmr& fmr, const Ranges& ranges) const {
    end.qp.post(fmr.registration(1, ranges));
    if (end.send_cq.wait().status != IBV_WC_SUCCESS) throw std::runtime_error("not registered");
  }

  Device device{"mana_0"};
  Endpoint end{device, Role::kResponder, {.pd_maker = make_fmr_pd}};
};

class RxePeer : public testing::Test {
 protected:
  ibv_wc_status status_of(const Send& request) const {
    peer.qp.post(request);
    return peer.send_cq.wait().status;
  }

  Device rxe{"rxe0"};
  Endpoint peer{rxe, Role::kRequester};
};

class RxeAccess : public RxePeer, public testing::WithParamInterface<ibv_wr_opcode> {};

TEST_P(RxeAccess, ItUsesTheKeyAndInvalidatesItAndIsThenRefused) {
  const Host host;
  const Buffer& pool = host.end.buffer;
  connect(host.end.qp, peer.qp);
  const Fmr fmr(host.end.pd);
  const Ranges ranges{range_of(pool, 9 * kPageBytes + 96, 4000),
                      range_of(pool, 2 * kPageBytes, 2 * kPageBytes), range_of(pool, 0, 500)};
  host.register_pages(fmr, ranges);
  const size_t length = fmr.get()->length;
  const auto joined = [&] {
    std::vector<uint8_t> bytes;
    for (const manadv_fmr_range& range : ranges) {
      const auto* start = static_cast<const uint8_t*>(range.addr);
      bytes.insert(bytes.end(), start, start + range.length);
    }
    return bytes;
  };

  peer.buffer.fill(1);
  ASSERT_EQ(status_of(wr::write(1, {peer.buffer.sge(0, length)}, fmr.remote())), IBV_WC_SUCCESS);
  EXPECT_TRUE(holds(joined(), 1));
  EXPECT_EQ(std::ranges::count(pool.bytes(), kBlank), pool.size() - length);

  pool.fill(2);
  ASSERT_EQ(status_of(wr::read(2, {peer.buffer.sge(0, length)}, fmr.remote())), IBV_WC_SUCCESS);
  EXPECT_TRUE(std::ranges::equal(peer.buffer.bytes(0, length), joined()));

  host.end.qp.post(wr::recv(3));
  ASSERT_EQ(status_of(wr::send_with_inv(3, {}, fmr.get()->rkey)), IBV_WC_SUCCESS);
  const ibv_wc received = host.end.recv_cq.wait();
  ASSERT_TRUE(match({received}, succeeded(3)));
  EXPECT_TRUE(received.wc_flags & IBV_WC_WITH_INV);
  EXPECT_EQ(received.invalidated_rkey, fmr.get()->rkey);

  peer.buffer.fill(4);
  EXPECT_EQ(status_of(wr::any(GetParam(), 4, {peer.buffer.sge(0, length)}, fmr.remote())),
            IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(pool.holds(2) && peer.buffer.holds(4));
}

INSTANTIATE_TEST_SUITE_P(Patched, RxeAccess, testing::Values(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ));

void write_to(const std::filesystem::path& file, const std::string& text) {
  if (!(std::ofstream(file) << text << std::flush)) check(errno, file.c_str());
}

// Watches the kernel destroy keys and unpin memory.
class KernelTrace {
 public:
  KernelTrace() {
    check(mount("tracefs", folder_.c_str(), "tracefs", 0, nullptr) ? errno : 0, "mount");
    write_to(folder_ / "kprobe_events",
             "p:destroy mana_ib:mana_ib_gd_destroy_mr handle=$arg2:u64\np:unpin ib_umem_release\n");
    write_to(folder_ / "trace", "\n");
    write_to(folder_ / "events/kprobes/enable", "1");
  }
  KernelTrace(const KernelTrace&) = delete;
  ~KernelTrace() {
    std::ofstream(folder_ / "events/kprobes/enable") << "0";
    std::ofstream(folder_ / "kprobe_events") << "\n";
    umount(folder_.c_str());
  }

  // The model's handle of an MR is its first key.
  std::set<uint32_t> keys_destroyed_before_any_unpinning() const {
    std::set<uint32_t> keys;
    std::ifstream words(folder_ / "trace");
    for (std::string word; words >> word;) {
      if (word == "unpin:") return keys;
      if (word.starts_with("handle=")) keys.insert(std::stoul(word.substr(word.find('=') + 1)));
    }
    throw std::runtime_error("nothing was unpinned");
  }

 private:
  std::filesystem::path folder_ = "/sys/kernel/tracing";
};

// A process with live FMRs ends without its own clean-up.
class Ending : public RxePeer {
 protected:
  static constexpr size_t kPoolPages = 256;

  struct Offer {
    Remote target;
    uint32_t first_keys[2];
  };

  // The core destroys the newest objects first. So each FMR is older than the MRs, and the one that
  // the peer uses has a PD of its own, apart from the other's.
  static void hold_fmrs(const Line& parent) {
    const Host host;
    parent.say(host.end.qp.address());
    host.end.qp.connect_to(parent.hear<Address>());
    const Pd other_pd = make_fmr_pd(host.device);
    const Fmr idle(other_pd);
    const Fmr live(host.end.pd);
    const uint32_t first_key = live.get()->rkey;
    const Buffer pool(host.end.pd.get(), kPoolPages * kPageBytes, IBV_ACCESS_LOCAL_WRITE);
    const Buffer other_pool(other_pd.get(), kPageBytes);
    host.register_pages(live, {range_of(pool, 0, pool.size())});
    parent.say(Offer{live.remote(), {first_key, idle.get()->rkey}});
    parent.hear<bool>();
  }

  void expect_a_clean_end_by(const std::function<void(Child&)>& end) {
    const size_t before = pinned_pages();
    Child holder(hold_fmrs);
    peer.qp.connect_to(holder.hear<Address>(), {.timeout = 16, .retry_count = 3});
    holder.say(peer.qp.address());
    const auto offer = holder.hear<Offer>();
    const Send write = wr::write(1, {peer.buffer.sge()}, offer.target);
    ASSERT_EQ(status_of(write), IBV_WC_SUCCESS);
    ASSERT_GE(pinned_pages(), before + kPoolPages);

    const KernelTrace trace;
    end(holder);
    rxe.wait_until([&] { return pinned_pages() == before; }, "the release of the holder's pages");
    const std::set<uint32_t> destroyed = trace.keys_destroyed_before_any_unpinning();
    for (const uint32_t key : offer.first_keys) EXPECT_TRUE(destroyed.contains(key)) << key;
    EXPECT_EQ(status_of(write), IBV_WC_RETRY_EXC_ERR);
  }
};

TEST_F(Ending, ByAKill) {
  expect_a_clean_end_by([](Child& holder) { holder.kill(); });
}

// These two take mana_0 away.
TEST_F(Ending, ByUnbindingTheDevice) {
  expect_a_clean_end_by([](Child& /*holder*/) {
    const std::filesystem::path driver = "/sys/bus/auxiliary/drivers/mana_ib";
    for (const auto& entry : std::filesystem::directory_iterator(driver)) {
      const std::string name = entry.path().filename();
      if (name.starts_with("mana.rdma")) write_to(driver / "unbind", name);
    }
  });
}

TEST_F(Ending, ByUnloadingTheModule) {
  expect_a_clean_end_by([](Child& /*holder*/) {
    check(syscall(SYS_delete_module, "mana_ib", 0) ? errno : 0, "delete_module");
  });
}

}  // namespace
}  // namespace mana::test

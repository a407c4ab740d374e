// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The ways in which processes begin and end, and what becomes of their memory.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

#include "tests/sim/loopback.h"

namespace mana::test {
namespace {

// Silence ends in an error within about a second.
constexpr Path kImpatient{.timeout = 13, .retry_count = 7};

struct Endpoint {
  Device device;
  Pd pd = make_pd(device);
  Buffer buffer{pd.get(), 100};
  Cq cq{device, 4};
  Qp qp{device, pd.get(), cq, cq};
};

// A child process with a QP that is connected to one of ours. It does `finale` when told to.
class Peer {
 public:
  explicit Peer(const std::function<void(Endpoint&)>& finale) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    pid_ = fork();
    socket_ = ends[pid_ == 0];
    close(ends[pid_ != 0]);
    own_.emplace();
    own_->qp.connect_to(swap(own_->qp.address()), kImpatient);
    remote_ = swap(own_->buffer.remote());
    if (pid_ != 0) return;
    swap('!');
    finale(*own_);
    _exit(0);
  }
  ~Peer() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    close(socket_);
  }

  // Returns once the child's end of the socket is closed.
  void run_finale() const {
    swap('!');
    char none = 0;
    EXPECT_EQ(::read(socket_, &none, 1), 0);
  }
  void send_signal(int number) const {
    kill(pid_, number);
    siginfo_t info{};
    waitid(P_PID, pid_, &info, WEXITED | WSTOPPED | WNOWAIT);
  }
  ibv_wc_status write() const {
    const Endpoint& own = own_.value();
    own.qp.post(wr::write(1, {own.buffer.sge()}, remote_));
    return own.cq.wait().status;
  }

 private:
  template <class Value>
  Value swap(Value value) const {
    EXPECT_EQ(::write(socket_, &value, sizeof value), sizeof value);
    EXPECT_EQ(::read(socket_, &value, sizeof value), sizeof value);
    return value;
  }

  pid_t pid_;
  int socket_;
  std::optional<Endpoint> own_;
  Remote remote_;
};

void do_nothing(Endpoint& /*endpoint*/) {}

TEST(Processes, AKilledPeerFallsSilent) {
  const Peer peer(do_nothing);
  EXPECT_EQ(peer.write(), IBV_WC_SUCCESS);
  peer.send_signal(SIGKILL);
  EXPECT_EQ(peer.write(), IBV_WC_RETRY_EXC_ERR);
}

TEST(Processes, AStoppedPeerIsStillWrittenTo) {
  const Peer peer(do_nothing);
  peer.send_signal(SIGSTOP);
  EXPECT_EQ(peer.write(), IBV_WC_SUCCESS);
}

TEST(Processes, ExecEndsAccessThoughTheDescriptorSurvives) {
  const Peer peer([](Endpoint& endpoint) {
    fcntl(endpoint.device.context()->cmd_fd, F_SETFD, 0);
    execlp("sleep", "sleep", "100", nullptr);
  });
  EXPECT_EQ(peer.write(), IBV_WC_SUCCESS);
  peer.run_finale();
  EXPECT_EQ(peer.write(), IBV_WC_RETRY_EXC_ERR);
}

TEST(Processes, AChildUsesTheDeviceAndLeavesItsParentsAlone) {
  Loopback loop;
  const pid_t child = fork();
  if (child == 0) _exit(Loopback().write() && make_pd(loop.device) ? 0 : 1);
  EXPECT_TRUE(loop.write());
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(loop.write());
}

TEST(Processes, AProgramThatClosesAllDescriptorsCanStartAfresh) {
  const pid_t child = fork();
  if (child == 0) {
    const Device abandoned;
    closefrom(3);
    _exit(Loopback().write() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ProcessMemory, RegistrationChecksTheMapping) {
  Loopback loop;
  auto* pages = static_cast<char*>(
      mmap(nullptr, 2 * kPageBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + kPageBytes, kPageBytes, PROT_NONE);
  const auto error_of = [&](size_t size_bytes, int access) {
    return Mr(ibv_reg_mr(loop.pd.get(), pages, size_bytes, access)) ? 0 : errno;
  };
  EXPECT_EQ(error_of(kPageBytes, 0), 0);
  EXPECT_EQ(error_of(kPageBytes, IBV_ACCESS_LOCAL_WRITE), EFAULT);
  EXPECT_EQ(error_of(kPageBytes + 1, 0), EFAULT);
  munmap(pages, 2 * kPageBytes);
}

TEST(ProcessMemory, AWriteToUnmappedMemoryFailsTheQp) {
  Loopback loop;
  void* page = mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const Mr mr(checked(ibv_reg_mr(loop.pd.get(), page, kPageBytes, kFullAccess), "ibv_reg_mr"));
  const Send write =
      wr::write(1, {loop.source.sge()}, {reinterpret_cast<uintptr_t>(page), mr->rkey});
  munmap(page, kPageBytes);
  loop.requester.post(write);
  EXPECT_NE(loop.cq.wait().status, IBV_WC_SUCCESS);
}

TEST(ProcessMemory, AMemfdStandsInForADmaBuf) {
  Loopback loop;
  const int file = memfd_create("dma-buf", 0);
  ASSERT_EQ(ftruncate(file, 3 * kPageBytes), 0);
  constexpr uint64_t kIova = 0x7000'0000;
  const Mr mr(ibv_reg_dmabuf_mr(loop.pd.get(), kPageBytes, kPageBytes, kIova, file, kFullAccess));
  ASSERT_NE(mr, nullptr) << strerror(errno);
  loop.source.fill(7);
  loop.requester.post(wr::write(1, {loop.source.sge()}, {kIova + 5, mr->rkey}));
  EXPECT_EQ(loop.cq.wait().status, IBV_WC_SUCCESS);
  std::vector<uint8_t> bytes(loop.source.size());
  EXPECT_EQ(pread(file, bytes.data(), bytes.size(), kPageBytes + 5), bytes.size());
  EXPECT_TRUE(holds(bytes, 7));
  close(file);
  EXPECT_EQ(ibv_reg_dmabuf_mr(loop.pd.get(), 0, kPageBytes, kIova, file, kFullAccess), nullptr);
}

}  // namespace
}  // namespace mana::test

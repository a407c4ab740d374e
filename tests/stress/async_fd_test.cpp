// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// async_fd is a socket that a thread of the provider's feeds, and must act as the kernel's file.
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/stress/workers.h"
#include "tests/support/fixture/child.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

namespace fs = std::filesystem;

// A new QP of this end, for which the kernel has raised QP_FATAL.
Qp make_failed_qp(const Device& device, const Endpoint& end) {
  Qp qp = end.make_qp(end.send_cq, end.recv_cq);
  qp.connect_to(qp.address());
  qp.post(wr::write(0, {end.buffer.sge(0, 8)}, {}));
  end.send_cq.wait();
  device.wait_until([&] { return is_readable(device.context()->async_fd); }, "QP_FATAL");
  return qp;
}

bool is_fatal_for(const ibv_async_event& event, const Qp& qp) {
  return event.event_type == IBV_EVENT_QP_FATAL && event.element.qp == qp.get();
}

// The folders in /proc of the provider's threads.
std::vector<fs::path> providers_threads() {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/task")) {
    const fs::path& task = entry.path();
    std::string name;
    std::ifstream(task / "comm") >> name;
    if (name == "libmana") found.push_back(task);
  }
  return found;
}

std::string status_field(const fs::path& task, const std::string& label) {
  std::ifstream status(task / "status");
  std::string word;
  while (status >> word && word != label) continue;
  status >> word;
  return word;
}

size_t count_entries(const char* folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

bool is_socket(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode);
}

class AsyncFd : public Pair {
 protected:
  int fd() const { return device.context()->async_fd; }
  // Gives 0 or the errno.
  int read_event() const {
    ibv_async_event event{};
    if (ibv_get_async_event(device.context(), &event)) return errno;
    ibv_ack_async_event(&event);
    return 0;
  }
  void expect_events_to_arrive() const {
    const Qp qp = make_failed_qp(device, a);
    EXPECT_TRUE(is_fatal_for(device.wait_event(), qp));
  }
};

TEST_F(AsyncFd, V73_DestroyTakesBackUnreadEventsAndLeavesThoseOfOthers) {
  Qp first = make_failed_qp(device, a);
  const Qp second = make_failed_qp(device, b);
  first.destroy();
  EXPECT_TRUE(is_fatal_for(device.wait_event(), second));
  while (device.try_event()) continue;
  make_failed_qp(device, a).destroy();
  EXPECT_FALSE(is_readable(fd()));
}

TEST_F(AsyncFd, ANonBlockingReadGivesEagainAndEpollTellsOfEachEvent) {
  EXPECT_EQ(fcntl(fd(), F_GETFL) & O_NONBLOCK, 0);
  EXPECT_EQ(fcntl(fd(), F_GETFD), FD_CLOEXEC);
  ASSERT_EQ(fcntl(fd(), F_SETFL, O_NONBLOCK), 0);
  const int epoll = epoll_create1(EPOLL_CLOEXEC);
  epoll_event ready{.events = EPOLLIN | EPOLLET};
  ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, fd(), &ready), 0);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(read_event(), EAGAIN);
    EXPECT_EQ(epoll_wait(epoll, &ready, 1, 0), 0);
    const Qp qp = make_failed_qp(device, a);
    EXPECT_EQ(epoll_wait(epoll, &ready, 1, 30'000), 1);
    EXPECT_EQ(read_event(), 0);
  }
  close(epoll);
}

TEST_F(AsyncFd, ASignalInterruptsABlockingRead) {
  struct sigaction action {};
  struct sigaction previous {};
  action.sa_handler = [](int /*signal*/) {};
  ASSERT_EQ(sigaction(SIGUSR1, &action, &previous), 0);
  {
    Workers workers;
    workers.loop([reader = pthread_self()] {
      pthread_kill(reader, SIGUSR1);
      nap();
    });
    EXPECT_EQ(read_event(), EINTR);
  }
  nap();  // the last signal arrives
  sigaction(SIGUSR1, &previous, nullptr);
  expect_events_to_arrive();
}

// Cancellation would leave AddressSanitizer's marks on the stack, and it would later trip on them.
[[gnu::no_sanitize_address]] void* read_for_ever(void* context) {
  for (ibv_async_event event;;) ibv_get_async_event(static_cast<ibv_context*>(context), &event);
}

TEST_F(AsyncFd, ABlockedReaderCanBeCancelled) {
  pthread_t reader{};
  void* result = nullptr;
  ASSERT_EQ(pthread_create(&reader, nullptr, read_for_ever, device.context()), 0);
  settle();
  ASSERT_EQ(pthread_cancel(reader), 0);
  ASSERT_EQ(pthread_join(reader, &result), 0);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  expect_events_to_arrive();
}

TEST_F(AsyncFd, TheProviderOutlivesADlclose) {
  Dl_info provider{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(device.context()->ops.poll_cq), &provider), 0);
  // The second call gives up the reference that libibverbs took.
  void* library = dlopen(provider.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  ASSERT_EQ(dlclose(library), 0);
  dlclose(library);
  expect_events_to_arrive();
}

TEST(ProvidersThread, IsOneForAllContextsTakesNoSignalSleepsAndEndsWithTheLast) {
  const Device waiter(static_cast<ibv_context*>(nullptr));
  (void)Device();  // the simulator keeps a descriptor of its own from now on
  const size_t descriptors = count_entries("/proc/self/fd");
  std::optional<Device> first(std::in_place);
  std::optional<Device> second(std::in_place);
  first.reset();
  waiter.wait_until([] { return providers_threads().size() == 1; }, "the thread");
  const fs::path thread = providers_threads().at(0);

  const uint64_t blocked = std::stoull(status_field(thread, "SigBlk:"), nullptr, 16);
  for (const int signal : {SIGHUP, SIGINT, SIGUSR1, SIGPIPE, SIGALRM, SIGTERM, SIGCHLD, SIGRTMAX})
    EXPECT_TRUE(blocked >> (signal - 1) & 1) << signal;
  waiter.wait_until(
      [&] {
        const std::string switches = status_field(thread, "voluntary_ctxt_switches:");
        usleep(50'000);
        return status_field(thread, "State:") == "S" &&
               status_field(thread, "voluntary_ctxt_switches:") == switches;
      },
      "the thread to sleep");

  second.reset();
  EXPECT_EQ(count_entries("/proc/self/fd"), descriptors);
  waiter.wait_until([] { return providers_threads().empty(); }, "the thread's end");
}

TEST(ProvidersThread, ContextsComeAndGoInSeveralThreads) {
  Workers workers;
  for (int count = 0; count < 3; ++count) {
    workers.run([] {
      for (int round = 0; round < 10; ++round) {
        const Device device;
        const Endpoint end(device, Role::kRequester);
        const Qp qp = make_failed_qp(device, end);
        EXPECT_TRUE(is_fatal_for(device.wait_event(), qp));
      }
    });
  }
}

TEST(ProvidersThread, IsNotStartedWithoutVerbsInSoftware) {
  EXPECT_TRUE(is_socket(Device().context()->async_fd));
  EXPECT_FALSE(is_socket(Device::ethernet().context()->async_fd));

  const ScopedVariable off("MANA_SOFT_VERBS", "0");
  const size_t threads = count_entries("/proc/self/task");
  const Device device;
  EXPECT_LE(count_entries("/proc/self/task"), threads);
  EXPECT_FALSE(is_socket(device.context()->async_fd));
  const Endpoint end(device, Role::kRequester);
  const Qp qp = make_failed_qp(device, end);
  EXPECT_TRUE(is_fatal_for(device.wait_event(), qp));

  const ScopedVariable mistyped("MANA_SOFT_VERBS", "off");
  EXPECT_EQ(refusal<ibv_close_device>(ibv_open_device(device.context()->device)), EINVAL);
}

TEST(ProvidersThread, AProcessThatCannotStartItKeepsTheRestOfTheDevice) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  const Device device;
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);

  EXPECT_EQ(device.attributes().max_srq, 0);
  const Endpoint end(device, Role::kRequester);
  const Qp qp = make_failed_qp(device, end);
  EXPECT_TRUE(is_fatal_for(device.wait_event(), qp));
}

// ThreadSanitizer lets no child of a process with threads start one.
using AsyncFdInAChild = AsyncFd;

TEST_F(AsyncFdInAChild, V90_ClosingTheInheritedContextLeavesTheParentsEventsAlone) {
  const Qp qp = make_failed_qp(device, a);
  EXPECT_TRUE(Child([&](const Line& /*parent*/) {
                check(ibv_close_device(device.context()), "ibv_close_device");
              }).succeeded());
  EXPECT_TRUE(is_fatal_for(device.wait_event(), qp));
  while (device.try_event()) continue;
  expect_events_to_arrive();
}

TEST_F(AsyncFdInAChild, AnEventThatTheChildReadsDoesNotHoldUpTheNext) {
  const Qp taken = make_failed_qp(device, a);
  const Qp next = make_failed_qp(device, b);
  Child child([&](const Line& parent) {
    ib_uverbs_async_event_desc record{};
    check(read(fd(), &record, sizeof record) < 0 ? errno : 0, "read");
    parent.say(record.element);
  });
  EXPECT_EQ(child.hear<uint64_t>(), reinterpret_cast<uintptr_t>(taken.get()));
  ibv_async_event event{.element = {.qp = taken.get()}, .event_type = IBV_EVENT_QP_FATAL};
  ibv_ack_async_event(&event);
  EXPECT_TRUE(is_fatal_for(device.wait_event(), next));
}

TEST_F(AsyncFdInAChild, AChildThatCreatesACqOnTheInheritedContextGetsEventsOfItsOwn) {
  ASSERT_EQ(fcntl(fd(), F_SETFL, O_NONBLOCK), 0);
  const Qp parents = make_failed_qp(device, a);
  Child child([&](const Line& parent) {
    const Endpoint end(device, Role::kRequester);
    parent.say(read_event());
    const Qp qp = make_failed_qp(device, end);
    parent.say(is_fatal_for(device.wait_event(), qp));
  });
  EXPECT_EQ(child.hear<int>(), EAGAIN);
  EXPECT_TRUE(child.hear<bool>());
  EXPECT_TRUE(child.succeeded());
  EXPECT_TRUE(is_fatal_for(device.wait_event(), parents));
  EXPECT_EQ(read_event(), EAGAIN);
}

}  // namespace
}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The provider's thread and its relay of events by themselves. A pipe stands for the kernel's file,
// so these tests can raise what mana_ib never does, such as the events of CQs and WQs.
#include <fcntl.h>
#include <pty.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <future>

#include "providers/mana/kernel/commands.h"
#include "providers/mana/kernel/libibverbs.h"
#include "providers/mana/soft/events.h"
#include "providers/mana/soft/thread.h"
#include "tests/stress/workers.h"
#include "tests/support/device.h"
#include "tests/support/fixture/child.h"
#include "tests/support/heap.h"

// The context below comes with its file, as on an old kernel, and creates nothing.
int mana::kernel::open_event_file(ibv_context& /*context*/, int& /*fd*/) {
  return EOPNOTSUPP;
}
int mana::kernel::direct_events_to(ibv_context& /*context*/, int /*event_fd*/) {
  return 0;
}

namespace mana::test {
namespace {

using Record = std::pair<uint32_t, const void*>;  // an event's type and object

bool is_pending(const std::future<void>& call) {
  return call.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout;
}

class Relay : public testing::Test {
 protected:
  Relay() {
    std::array<int, 2> ends{};
    check(pipe2(ends.data(), O_CLOEXEC) ? errno : 0, "pipe2");
    context.async_fd = ends[0];
    kernel_end_ = ends[1];
    check(events.emplace(context).start_relay(), "start_relay");
  }
  ~Relay() override {
    events.reset();
    close(context.async_fd);
    close(kernel_end_);
  }

  void raise_in_kernel(const Record& event) const {
    const ib_uverbs_async_event_desc record{reinterpret_cast<uintptr_t>(event.second), event.first};
    check(write(kernel_end_, &record, sizeof record) < 0 ? errno : 0, "write");
  }

  // Unlike ibv_get_async_event, this does not tell the provider. Gives a null object on failure.
  Record read_event() const {
    ib_uverbs_async_event_desc record{};
    if (read(context.async_fd, &record, sizeof record) != sizeof record) return {};
    return {record.event_type, reinterpret_cast<const void*>(record.element)};
  }

  static void acknowledge(const Record& record) {
    ibv_async_event event{.event_type = ibv_event_type(record.first)};
    event.element.qp = static_cast<ibv_qp*>(const_cast<void*>(record.second));
    ibv_ack_async_event(&event);
  }

  bool has_event() {
    events->advance();
    return is_readable(context.async_fd);
  }

  // `count` is the object's count of acknowledgements, from which a destroy command subtracts the
  // events that the kernel gave out.
  template <class Object>
  void expect_only_read_events_to_be_awaited(ibv_event_type type, Object& object, uint32_t& count) {
    const Record event{type, &object};
    const Record bystander{IBV_EVENT_PORT_ERR, reinterpret_cast<const void*>(1)};
    raise_in_kernel(event);
    raise_in_kernel(event);
    raise_in_kernel(bystander);
    ASSERT_EQ(read_event(), event);
    ASSERT_TRUE(has_event());
    count -= 2;
    std::future<void> retired = std::async(std::launch::async, [&] { events->retire(object); });
    EXPECT_TRUE(is_pending(retired));
    acknowledge(event);
    retired.get();
    EXPECT_EQ(read_event(), bystander);
    EXPECT_FALSE(has_event());
  }

  ibv_context context{};
  std::optional<soft::Events> events;
  ibv_qp qp{};
  ibv_srq srq{};
  soft::Event last_wqe;
  soft::Event limit;

 private:
  int kernel_end_ = -1;
};

TEST_F(Relay, RetiringAnObjectTakesBackItsUnreadEventAndAwaitsTheOneThatWasRead) {
  ibv_cq cq{};
  ibv_wq wq{};
  expect_only_read_events_to_be_awaited(IBV_EVENT_QP_FATAL, qp, qp.events_completed);
  expect_only_read_events_to_be_awaited(IBV_EVENT_CQ_ERR, cq, cq.async_events_completed);
  expect_only_read_events_to_be_awaited(IBV_EVENT_WQ_FATAL, wq, wq.events_completed);
}

TEST_F(Relay, TheKernelsEventsAndOursAreCountedTogether) {
  events->raise(IBV_EVENT_QP_LAST_WQE_REACHED, qp, last_wqe);
  EXPECT_TRUE(is_readable(context.async_fd));
  EXPECT_FALSE(events->kernel_has_unread());
  events->raise(IBV_EVENT_QP_LAST_WQE_REACHED, qp, last_wqe);
  events->raise(IBV_EVENT_QP_LAST_WQE_REACHED, qp, last_wqe);
  raise_in_kernel({IBV_EVENT_QP_FATAL, &qp});
  EXPECT_TRUE(events->kernel_has_unread());
  const std::array taken{read_event(), read_event()};
  EXPECT_EQ(taken[0], Record(IBV_EVENT_QP_LAST_WQE_REACHED, &qp));
  EXPECT_EQ(taken[1], Record(IBV_EVENT_QP_FATAL, &qp));

  qp.events_completed -= 1;
  std::future<void> retired =
      std::async(std::launch::async, [&] { events->retire(qp, &last_wqe); });
  for (const Record& event : taken) {
    EXPECT_TRUE(is_pending(retired));
    acknowledge(event);
  }
  retired.get();
  events->raise(IBV_EVENT_QP_LAST_WQE_REACHED, qp, last_wqe);
  EXPECT_FALSE(has_event());
}

TEST_F(Relay, EventsThatNobodyReadsTakeNoMemoryAndAreAllKept) {
  constexpr uintptr_t kEach = 1000;  // several times what a socket holds
  // A sanitizer allocates for a thread that starts. Only a started one can relay this event.
  raise_in_kernel({IBV_EVENT_QP_FATAL, &qp});
  ASSERT_EQ(read_event(), Record(IBV_EVENT_QP_FATAL, &qp));
  const size_t bytes_before = heap_bytes();
  for (uintptr_t port = 1; port <= kEach; ++port) {
    raise_in_kernel({IBV_EVENT_PORT_ERR, reinterpret_cast<const void*>(port)});
    events->raise(IBV_EVENT_SRQ_LIMIT_REACHED, srq, limit);
  }
  EXPECT_EQ(heap_bytes(), bytes_before);
  for (uintptr_t port = 1; port <= kEach; ++port)
    ASSERT_EQ(read_event(), Record(IBV_EVENT_PORT_ERR, reinterpret_cast<const void*>(port)));
  for (uintptr_t count = 0; count < kEach; ++count)
    ASSERT_EQ(read_event(), Record(IBV_EVENT_SRQ_LIMIT_REACHED, &srq));
  EXPECT_FALSE(has_event());
}

TEST_F(Relay, NoReaderGetsTheEventOfAnObjectThatHasBeenRetired) {
  struct Object : ibv_srq {
    soft::Event event;
    std::atomic<bool> retired;
  };
  std::vector<Object> objects(4000);
  ASSERT_EQ(fcntl(context.async_fd, F_SETFL, O_NONBLOCK), 0);
  Workers readers;
  for (int count = 0; count < 2; ++count) {
    readers.loop([&] {
      const Record event = read_event();
      if (!event.second) return;
      events->advance();
      EXPECT_FALSE(static_cast<const Object*>(event.second)->retired);
      acknowledge(event);
    });
  }
  Workers owners;
  for (size_t first = 0; first < 2; ++first) {
    owners.run([&, first] {
      for (size_t at = first; at < objects.size(); at += 2) {
        Object& object = objects[at];
        for (size_t count = 0; count <= at % 3; ++count)
          events->raise(IBV_EVENT_SRQ_LIMIT_REACHED, object, object.event);
        if (at % 500 < 2) nap();
        events->retire(object, &object.event);
        object.retired = true;
      }
    });
  }
  owners.finish();
  EXPECT_FALSE(has_event());
}

// A terminal's master side fails its reads with EIO once the other side is closed.
TEST(RelayOfAFileThatEnds, GivesEioAfterTheLastEvent) {
  ibv_context context{};
  int other_side = -1;
  ASSERT_EQ(openpty(&context.async_fd, &other_side, nullptr, nullptr, nullptr), 0);
  ibv_srq srq{};
  soft::Event limit;
  soft::Events events(context);
  ASSERT_EQ(events.start_relay(), 0);
  ASSERT_EQ(fcntl(context.async_fd, F_SETFL, O_NONBLOCK), 0);
  for (int count = 0; count < 2; ++count) events.raise(IBV_EVENT_SRQ_LIMIT_REACHED, srq, limit);
  close(other_side);
  ib_uverbs_async_event_desc record{};
  for (int count = 0; count < 2; ++count) {
    EXPECT_EQ(read(context.async_fd, &record, sizeof record), ssize_t{sizeof record});
    events.advance();
  }
  EXPECT_EQ(read(context.async_fd, &record, sizeof record), -1);
  EXPECT_EQ(errno, EIO);
  close(context.async_fd);
}

// A watch whose callback, once it has begun, waits to be released.
class Watching : public testing::Test {
 protected:
  Watching() {
    const soft::Callback callback = [](void* owner) {
      auto& self = *static_cast<Watching*>(owner);
      eventfd_t count = 0;
      eventfd_read(self.fd, &count);
      self.begun_.set_value();
      self.released.get_future().wait();
    };
    check(soft::watch(fd, callback, this), "watch");
    begun_future_.wait();
  }
  ~Watching() override {
    soft::unwatch(fd);
    close(fd);
  }

  const int fd = eventfd(1, EFD_CLOEXEC);
  std::promise<void> released;

 private:
  std::promise<void> begun_;
  std::future<void> begun_future_ = begun_.get_future();
};

TEST_F(Watching, UnwatchWaitsForItsOwnCallbackAndNoOther) {
  const int other = eventfd(0, EFD_CLOEXEC);
  EXPECT_EQ(soft::watch(other, std::free, nullptr), 0);
  soft::unwatch(other);
  // With another watch, the wait is not that for the thread's end.
  EXPECT_EQ(soft::watch(other, std::free, nullptr), 0);
  std::future<void> unwatched = std::async(std::launch::async, soft::unwatch, fd);
  EXPECT_TRUE(is_pending(unwatched));
  released.set_value();
  unwatched.get();
  soft::unwatch(other);
  close(other);
}

TEST_F(Watching, ForkWaitsForTheCallback) {
  std::future<void> forked = std::async(
      std::launch::async, [] { EXPECT_TRUE(Child([](const Line& /*parent*/) {}).succeeded()); });
  EXPECT_TRUE(is_pending(forked));
  released.set_value();
}

}  // namespace
}  // namespace mana::test

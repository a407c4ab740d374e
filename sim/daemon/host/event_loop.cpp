// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/host/event_loop.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>

namespace mana::sim::host {
namespace {

// A socket that is only shut down stays readable for ever, so that counts as a hang-up too.
constexpr uint32_t kAlwaysWanted = EPOLLIN | EPOLLRDHUP;
constexpr uint32_t kHangups = EPOLLHUP | EPOLLRDHUP | EPOLLERR;

int wait_for_events(int epoll, std::span<epoll_event> events,
                    std::optional<std::chrono::nanoseconds> timeout) {
  using std::chrono::milliseconds;
  const auto room = static_cast<int>(events.size());
  if (!timeout) return epoll_wait(epoll, events.data(), room, -1);

  const auto wait = std::clamp<std::chrono::nanoseconds>(*timeout, {}, milliseconds(999));
  const timespec precise{.tv_nsec = wait.count()};
  const int count = epoll_pwait2(epoll, events.data(), room, &precise, nullptr);
  if (count >= 0 || errno == EINTR) return count;
  // Linux before 5.11, or a container that forbids the call.
  return epoll_wait(epoll, events.data(), room,
                    static_cast<int>(std::chrono::ceil<milliseconds>(wait).count()));
}

}  // namespace

EventLoop::Watch::Watch(EventLoop& loop, int descriptor, Handlers handlers)
    : loop_(loop), descriptor_(descriptor), id_(++loop.last_id_) {
  epoll_event event{.events = kAlwaysWanted, .data = {.u64 = id_}};
  checked(epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_ADD, descriptor_, &event),
          "cannot watch a descriptor");
  loop_.handlers_.emplace(id_, std::move(handlers));
}

EventLoop::Watch::~Watch() {
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, descriptor_, nullptr);
  loop_.handlers_.erase(id_);
}

void EventLoop::Watch::await_room(bool wanted) {
  if (std::exchange(awaits_room_, wanted) == wanted) return;
  epoll_event event{.events = wanted ? kAlwaysWanted | EPOLLOUT : kAlwaysWanted,
                    .data = {.u64 = id_}};
  checked(epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_MOD, descriptor_, &event),
          "cannot watch a descriptor");
}

EventLoop::EventLoop() : epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "cannot create an epoll")) {}

void EventLoop::poll(std::optional<std::chrono::nanoseconds> timeout) {
  std::array<epoll_event, 256> room;
  const int count = wait_for_events(epoll_.get(), room, timeout);
  if (count < 0 && errno == EINTR) return;
  const auto events = std::span(room).first(checked(count, "cannot wait for events"));
  for (const epoll_event& event : events) {
    if (event.events & kHangups) dispatch(event.data.u64, &Handlers::on_hangup);
  }
  for (const epoll_event& event : events) dispatch(event.data.u64, &Handlers::on_ready);
}

void EventLoop::dispatch(uint64_t id, std::function<void()> Handlers::*which) {
  const auto found = handlers_.find(id);
  if (found == handlers_.end()) return;
  const std::function<void()> handler = found->second.*which;  // a copy, as it may erase itself
  if (handler) handler();
}

}  // namespace mana::sim::host

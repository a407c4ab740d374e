// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The files through which completion events and asynchronous events arrive.
#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "tests/guest/probe/probe.h"

namespace mana::test {
namespace {

void probe_empty_file(const std::string& name, int fd) {
  std::array<char, 64> room{};
  show(name + " closes on exec", fcntl(fd, F_GETFD));
  show(name + " access mode", fcntl(fd, F_GETFL) & O_ACCMODE);
  show(name + " is readable", is_readable(fd));
  const int flags = fcntl(fd, F_GETFL);
  fcntl(fd, F_SETFL, flags | O_NONBLOCK);
  show_call(name + " read", read(fd, room.data(), room.size()));
  fcntl(fd, F_SETFL, flags);
}

}  // namespace

void probe_events(const Home& home) {
  const Device device;
  const Channel channel = make_channel(device);
  probe_empty_file("async file", device.context()->async_fd);
  probe_empty_file("channel", channel->fd);

  const Pd pd = make_pd(device);
  const Buffer buffer(pd.get(), 64);
  Cq cq(device, 64, channel.get());
  Qp a(device, pd.get(), cq, cq);
  Qp b(device, pd.get(), cq, cq);
  connect(a, b, {.gid_index = home.gid_index});
  const auto await = [&](int fd) {
    device.wait_until([&] { return is_readable(fd); }, "an event");
  };

  cq.arm();
  a.post(wr::write(1, {buffer.sge()}, buffer.remote()));
  await(channel->fd);
  char too_small = 0;
  show_call("channel read of one byte", read(channel->fd, &too_small, 1));
  show("the event names its CQ", wait_cq_event(device, channel.get()) == cq.get());
  show("WRITE", ibv_wc_status_str(cq.wait().status));
  show("a second event follows", is_readable(channel->fd));

  const auto fail = [&](const Qp& qp) {
    qp.post(wr::write(2, {buffer.sge()}, {buffer.remote().address, buffer.remote().rkey + 1}));
    show("WRITE with a wrong key", ibv_wc_status_str(cq.wait().status));
  };
  fail(a);
  const ibv_async_event event = device.wait_event();
  show("the event of a failed QP", ibv_event_type_str(event.event_type));
  show("it names the responder", event.element.qp == b.get());

  for (const Qp* qp : {&a, &b}) qp->move_to(IBV_QPS_RESET);
  connect(a, b, {.gid_index = home.gid_index});
  cq.arm();
  fail(a);
  await(channel->fd);
  await(device.context()->async_fd);
  a.destroy();
  b.destroy();
  show("an event outlasts its QP", is_readable(device.context()->async_fd));
  cq.destroy();
  show("an event outlasts its CQ", is_readable(channel->fd));
}

}  // namespace mana::test

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Completion events, asynchronous events, and the device's removal.
#include "tests/kernel/fixtures.h"

namespace mana::test {
namespace {

using AsyncEvents = std::vector<std::pair<uint32_t, uint64_t>>;  // type and element

AsyncEvents take_async_events(const Uverbs& verbs) {
  AsyncEvents events;
  ib_uverbs_async_event_desc event{};
  const auto into = std::as_writable_bytes(std::span(&event, 1));
  while (!verbs.program.kernel.read(verbs.context.file, into).error) {
    events.emplace_back(event.event_type, event.element);
  }
  return events;
}

TEST(CompletionEvents, DestroyCountsTheDeliveredAndWithdrawsTheRest) {
  Opened device(kLegacy);
  sim::Kernel& kernel = device.computer.kernel;
  const sim::FileId channel = device->create_channel().file;
  const Outcome cq = device->create_cq(64, static_cast<int>(channel));
  Bytes event(8);
  EXPECT_EQ(kernel.read(channel, event).error, EAGAIN);
  for (int count = 0; count < 3; ++count) kernel.on_completion(from_bytes<uint32_t>(cq.driver));
  ASSERT_EQ(kernel.read(channel, event).size_bytes, 8u);
  EXPECT_EQ(from_bytes<uint64_t>(event), kUserHandle);
  EXPECT_TRUE(device.computer.readable.contains(channel));

  EXPECT_EQ(device->destroy(UVERBS_OBJECT_CQ, cq.handle()).output<uint32_t>(1), 1u);
  EXPECT_FALSE(device.computer.readable.contains(channel));
}

TEST(AsyncEvents, AFatalQpIsReportedToItsOwnerAlone) {
  Opened device(kOldest);
  const Uverbs bystander(device.program);
  const Outcome qp = device->create_rc_qp();
  ASSERT_EQ(device->modify_qp(to_init(qp.handle(), 1)).error, 0);
  ASSERT_TRUE(
      device.computer.kernel.make_qp_fatal(from_bytes<ib_uverbs_create_qp_resp>(qp.core).qpn));
  EXPECT_EQ(take_async_events(device.verbs), (AsyncEvents{{IBV_EVENT_QP_FATAL, kUserHandle}}));
  EXPECT_EQ(take_async_events(bystander), AsyncEvents{});
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_QP, qp.handle()).output<uint32_t>(1), 1u);
}

TEST(AsyncEvents, PortChangesNameThePort) {
  Opened device(kExtended);
  const Uverbs ethernet(device.program, "uverbs1");
  for (const bool active : {false, false, true}) device.computer.kernel.set_port_active(2, active);
  EXPECT_EQ(take_async_events(device.verbs),
            (AsyncEvents{{IBV_EVENT_PORT_ERR, 2}, {IBV_EVENT_PORT_ACTIVE, 2}}));
  EXPECT_EQ(take_async_events(ethernet), AsyncEvents{});
  EXPECT_FALSE(device.computer.kernel.set_port_active(3, false));

  Opened old(kOldest);
  EXPECT_TRUE(old.computer.kernel.set_port_active(1, false));
  EXPECT_EQ(take_async_events(old.verbs), AsyncEvents{});
}

TEST(AsyncEvents, GidsFollowAddressesAndKeepTheirIndices) {
  Opened device(kLegacy);
  sim::Kernel& kernel = device.computer.kernel;
  const auto gid = [&](uint64_t index) {
    return device->method(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY,
                          {Attribute::in<uint64_t>(UVERBS_ATTR_QUERY_GID_ENTRY_PORT, 1),
                           Attribute::in(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, index),
                           Attribute::out(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, 32)});
  };
  kernel.set_interfaces({interface("eth0", 7, {ip("192.0.2.1"), ip("2001:db8::1")})});
  for (int repeat = 0; repeat < 2; ++repeat) {
    kernel.set_interfaces({interface("eth0", 7, {ip("2001:db8::1")})});
  }
  EXPECT_EQ(take_async_events(device.verbs), AsyncEvents(2, {IBV_EVENT_GID_CHANGE, 1}));
  EXPECT_EQ(device.computer.sysfs_changes, 2);
  EXPECT_EQ(gid(0).output<sim::IpAddress>(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY), ip("127.0.0.1"));
  EXPECT_EQ(gid(2).error, ENODATA);
  const auto kept = gid(3).output<ib_uverbs_gid_entry>(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY);
  EXPECT_EQ(from_bytes<sim::IpAddress>(to_bytes(kept)), ip("2001:db8::1"));
  EXPECT_EQ(kept.netdev_ifindex, 7u);
  EXPECT_EQ(gid(16).error, EINVAL);
}

TEST(Removal, EndsEveryContextAndWakesSleepers) {
  Opened device(kLegacy);
  sim::Kernel& kernel = device.computer.kernel;
  const Uverbs ethernet(device.program, "uverbs1");
  const sim::FileId channel = device->create_channel().file;
  const uint32_t qp = device->create_rc_qp().handle();
  kernel.remove_device();

  EXPECT_EQ(take_async_events(device.verbs), (AsyncEvents{{IBV_EVENT_DEVICE_FATAL, 0}}));
  EXPECT_EQ(take_async_events(ethernet), (AsyncEvents{{IBV_EVENT_DEVICE_FATAL, 0}}));
  Bytes event(8);
  EXPECT_TRUE(device.computer.readable.contains(channel));
  EXPECT_EQ(kernel.read(channel, event).error, EIO);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_QP, qp).error, EIO);
  EXPECT_EQ(kernel.open("uverbs0").error, ENOENT);
  EXPECT_TRUE(device.computer.adapter.qps().empty());
}

}  // namespace
}  // namespace mana::test

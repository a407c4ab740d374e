// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// rdma_cm before a connection: binding, resolving, and what the queries then say.
#include <infiniband/sa.h>
#include <netinet/in.h>

#include "tests/kernel/fixtures.h"

namespace mana::test {
namespace {

rdma_ucm_query_addr_resp query_addresses(CmChannel& channel, uint32_t id,
                                         uint32_t option = RDMA_USER_CM_QUERY_ADDR) {
  return channel.ask<rdma_ucm_query_addr_resp>(RDMA_USER_CM_CMD_QUERY,
                                               rdma_ucm_query{0, id, option});
}

TEST(CmBind, RefusesConflictsAsLinuxDoes) {
  TwoChannels ends({.unprivileged = true});
  const auto bind = [&](const char* address, uint16_t port, uint16_t space = RDMA_PS_TCP) {
    return ends.client.bind(ends.client.create_id(space), address, port);
  };
  const uint32_t holder = ends.server.listener("127.0.0.1", 7000);
  EXPECT_EQ(bind("127.0.0.1", 7000), EADDRINUSE);
  EXPECT_EQ(bind("0.0.0.0", 7000), EADDRNOTAVAIL);
  EXPECT_EQ(bind("::1", 7000), 0);
  EXPECT_EQ(bind("127.0.0.1", 7000, RDMA_PS_UDP), 0);
  EXPECT_EQ(bind("192.0.2.1", 7001), EADDRNOTAVAIL);
  EXPECT_EQ(bind("127.0.0.1", 80), EACCES);
  ends.server.destroy_id(holder);
  EXPECT_EQ(bind("127.0.0.1", 7000), 0);
}

TEST(CmBind, AnAddressIsSharedOnlyUntilSomebodyListens) {
  TwoChannels ends;
  const std::array ids{ends.server.create_id(), ends.server.create_id()};
  for (const uint32_t id : ids) {
    ASSERT_EQ(ends.server.set_option(id, RDMA_OPTION_ID_REUSEADDR, to_bytes(1)), 0);
    ASSERT_EQ(ends.server.bind(id, "127.0.0.1", 7000), 0);
  }
  EXPECT_EQ(ends.server.listen(ids[0]), EADDRINUSE);
  ends.server.destroy_id(ids[1]);
  EXPECT_EQ(ends.server.listen(ids[0]), 0);
}

TEST(CmBind, AWildcardHasAPortAndNoDevice) {
  TwoChannels ends;
  const auto bound = query_addresses(ends.server, ends.server.listener("0.0.0.0", 0));
  EXPECT_EQ(bound.node_guid, 0u);
  EXPECT_EQ(bound.src_size, sizeof(sockaddr_in));
  EXPECT_NE(from_bytes<sockaddr_in>(to_bytes(bound.src_addr)).sin_port, 0);
}

TEST(CmBind, AcceptsTheProbeForAfIb) {
  TwoChannels ends;
  rdma_ucm_bind probe{.id = ends.client.create_id(RDMA_PS_IB), .addr_size = 16};
  probe.addr.ss_family = AF_IB;
  EXPECT_EQ(ends.client.send(RDMA_USER_CM_CMD_BIND, to_bytes(probe)), EINVAL);
  probe.addr_size = 48;
  EXPECT_EQ(ends.client.send(RDMA_USER_CM_CMD_BIND, to_bytes(probe)), 0);
}

TEST(CmOptions, AWrongSizeNameOrTimeIsRefused) {
  TwoChannels ends;
  CmChannel& channel = ends.server;
  const uint32_t idle = channel.create_id();
  EXPECT_EQ(channel.set_option(idle, RDMA_OPTION_ID_TOS, to_bytes(1)), EINVAL);
  EXPECT_EQ(channel.set_option(idle, 99, to_bytes(1)), ENOSYS);
  EXPECT_EQ(
      channel.set_option(channel.create_id(RDMA_PS_UDP), RDMA_OPTION_ID_ACK_TIMEOUT, Bytes(1)),
      EINVAL);
  const uint32_t listener = channel.listener("::", 7000);
  EXPECT_EQ(channel.set_option(listener, RDMA_OPTION_ID_AFONLY, to_bytes(1)), EINVAL);
  EXPECT_EQ(channel.set_option(listener, RDMA_OPTION_ID_REUSEADDR, to_bytes(1)), EINVAL);
}

TEST(CmResolve, FindsThePortThatHasTheAddress) {
  TwoChannels ends({.profile = kExtended});
  CmChannel& client = ends.client;
  ends.computer.kernel.set_interfaces({interface("eth0", 2, {ip("2001:db8::1")})});
  EXPECT_EQ(query_addresses(client, client.routed("2001:db8::1", 1)).port_num, 1);
  EXPECT_EQ(query_addresses(client, client.routed("127.0.0.2", 1)).port_num, 2);

  ASSERT_EQ(client.resolve(client.create_id(), "192.0.2.9", 1), 0);
  const rdma_ucm_event_resp event = client.next_event();
  EXPECT_EQ(event.event, kAddrError);
  EXPECT_EQ(static_cast<int>(event.status), -ETIMEDOUT);
}

TEST(CmResolve, OldAndNewCommandsDescribeOnePath) {
  TwoChannels ends;
  CmChannel& client = ends.client;
  const uint32_t id = client.create_id();
  const rdma_ucm_bind_ip local{0, from_bytes<sockaddr_in6>(socket_address("127.0.0.1", 7001)), id};
  const rdma_ucm_resolve_ip remote{
      {}, from_bytes<sockaddr_in6>(socket_address("127.0.0.1", 7000)), id};
  ASSERT_EQ(client.send(RDMA_USER_CM_CMD_BIND_IP, to_bytes(local)), 0);
  ASSERT_EQ(client.send(RDMA_USER_CM_CMD_RESOLVE_IP, to_bytes(remote)), 0);
  ASSERT_EQ(client.send(RDMA_USER_CM_CMD_RESOLVE_ROUTE, to_bytes(rdma_ucm_resolve_route{id})), 0);
  EXPECT_EQ(client.take_events(), (CmEvents{kAddrResolved, kRouteResolved}));

  const auto route =
      client.ask<rdma_ucm_query_route_resp>(RDMA_USER_CM_CMD_QUERY_ROUTE, rdma_ucm_query{0, id});
  const auto addresses = query_addresses(client, id);
  EXPECT_EQ(be64toh(route.node_guid), 0x004d'41ff'fe4e'4101u);
  EXPECT_EQ(addresses.node_guid, route.node_guid);
  EXPECT_EQ(to_bytes(route.src_addr), to_bytes(local.addr));
  EXPECT_EQ(to_bytes(addresses.dst_addr, addresses.dst_size), socket_address("127.0.0.1", 7000));
  const Bytes gid = to_bytes(query_addresses(client, id, RDMA_USER_CM_QUERY_GID).dst_addr);
  EXPECT_EQ(from_bytes<sim::IpAddress>(std::span(gid).subspan(8)), ip("127.0.0.1"));

  struct Paths {
    uint64_t count;
    ibv_path_data first;
  };
  const auto paths =
      client.ask<Paths>(RDMA_USER_CM_CMD_QUERY, rdma_ucm_query{0, id, RDMA_USER_CM_QUERY_PATH});
  EXPECT_EQ(paths.count, 1u);
  EXPECT_EQ(paths.first.path.mtu, 0x80 | IBV_MTU_1024);
  EXPECT_EQ(std::to_array(paths.first.path.dgid.raw), ip("127.0.0.1"));
}

TEST(CmAddress, MovingToAnotherInterfaceIsReported) {
  TwoChannels ends;
  ends.computer.kernel.set_interfaces({interface("eth0", 2, {ip("192.0.2.1")})});
  ends.server.listener("192.0.2.1", 7000);
  ends.client.listener("127.0.0.1", 7000);
  ends.computer.kernel.set_interfaces({interface("eth1", 3, {ip("192.0.2.1")})});
  EXPECT_EQ(ends.server.take_events(), CmEvents{kAddrChange});
  EXPECT_EQ(ends.client.take_events(), CmEvents{});
}

}  // namespace
}  // namespace mana::test

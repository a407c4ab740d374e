// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// rdma_cm's handshakes, and each way in which they end.
#include "tests/kernel/fixtures.h"

namespace mana::test {
namespace {

// A connection that the client has asked for.
struct Requested : TwoChannels {
  explicit Requested(const rdma_ucm_conn_param& parameters = offer(0x10)) {
    EXPECT_EQ(client.connect(client_id, parameters), 0);
  }

  void accept() {
    server_id = server.next_event().id;
    ASSERT_EQ(server.accept(server_id, offer(0x20)), 0);
  }

  void establish() {
    accept();
    ASSERT_EQ(client.take_events(), CmEvents{kConnectResponse});
    ASSERT_EQ(client.accept(client_id), 0);
    ASSERT_EQ(server.take_events(), CmEvents{kEstablished});
  }

  const uint32_t listener = server.listener("0.0.0.0", 7000);
  const uint32_t client_id = client.routed("127.0.0.1", 7000);
  uint32_t server_id = 0;
};

using EventAndStatus = std::pair<uint32_t, int>;

EventAndStatus next_status(CmChannel& channel) {
  const rdma_ucm_event_resp event = channel.next_event();
  return {event.event, event.status};
}

ib_uverbs_qp_attr attributes(CmChannel& channel, uint32_t id, ibv_qp_state state) {
  return channel.ask<ib_uverbs_qp_attr>(RDMA_USER_CM_CMD_INIT_QP_ATTR,
                                        rdma_ucm_init_qp_attr{0, id, state});
}

TEST(CmConnect, TheRequestShowsTheOfferFromTheReceiversSide) {
  rdma_ucm_conn_param parameters = offer(0x10, "hello");
  parameters.responder_resources = 3;
  parameters.initiator_depth = 5;
  parameters.retry_count = 10;
  Requested ends(parameters);
  EXPECT_EQ(ends.computer.readable, std::set{ends.server.file});
  const rdma_ucm_event_resp event = ends.server.next_event();
  EXPECT_TRUE(ends.computer.readable.empty());
  EXPECT_EQ(event.event, kConnectRequest);
  EXPECT_EQ(event.uid, CmChannel::kUid);
  EXPECT_NE(event.id, ends.listener);
  const rdma_ucm_conn_param& seen = event.param.conn;
  EXPECT_STREQ(reinterpret_cast<const char*>(seen.private_data), "hello");
  EXPECT_EQ((std::array<int, 4>{seen.private_data_len, seen.responder_resources,
                                seen.initiator_depth, seen.retry_count}),
            (std::array{56, 5, 3, 7}));
  EXPECT_EQ(ends.server.accept(event.id, offer(0x20, std::string(197, 'x'))), EINVAL);
  EXPECT_EQ(ends.server.accept(event.id, offer(0x20, std::string(196, 'x'))), 0);
}

TEST(CmConnect, AnEarlyRequestWaitsForItsListenerButNotForEver) {
  TwoChannels ends({.keeps_early_requests = true});
  sim::Kernel& kernel = ends.computer.kernel;
  const uint32_t lucky = ends.client.routed("127.0.0.1", 7000);
  const uint32_t unlucky = ends.client.routed("127.0.0.1", 7001);
  const uint32_t impatient = ends.client.routed("127.0.0.1", 7000);
  for (const uint32_t id : {lucky, unlucky, impatient}) {
    ASSERT_EQ(ends.client.connect(id, offer(0x10 + id)), 0);
  }
  EXPECT_EQ(ends.client.connect(lucky, offer(0x10)), EINVAL);
  ends.client.destroy_id(impatient);
  kernel.age_early_requests();

  ends.server.listener("0.0.0.0", 7000);
  EXPECT_EQ(ends.server.next_event().param.conn.qp_num, 0x10 + lucky);
  EXPECT_TRUE(ends.computer.readable.empty());

  kernel.age_early_requests();
  EXPECT_EQ(next_status(ends.client), EventAndStatus(kRejected, 8));
  EXPECT_FALSE(kernel.has_early_requests());
}

TEST(CmConnect, TheTwoEndsQpAttributesMatch) {
  Requested ends;
  ASSERT_EQ(
      ends.client.set_option(ends.client_id, RDMA_OPTION_ID_ACK_TIMEOUT, Bytes{std::byte{21}}), 0);
  ends.accept();
  const auto client_rtr = attributes(ends.client, ends.client_id, IBV_QPS_RTR);
  const auto client_rts = attributes(ends.client, ends.client_id, IBV_QPS_RTS);
  const auto server_rtr = attributes(ends.server, ends.server_id, IBV_QPS_RTR);
  EXPECT_EQ(client_rtr.dest_qp_num, 0x20u);
  EXPECT_EQ(server_rtr.dest_qp_num, 0x10u);
  EXPECT_EQ(client_rts.sq_psn, server_rtr.rq_psn);
  EXPECT_EQ(client_rtr.rq_psn, attributes(ends.server, ends.server_id, IBV_QPS_RTS).sq_psn);
  EXPECT_NE(client_rtr.rq_psn, server_rtr.rq_psn);
  EXPECT_EQ(client_rts.timeout, 21);
}

TEST(CmConnect, EachEndUsesThePortOfItsAddressAndTheClientsTypeOfService) {
  TwoChannels ends({.profile = kExtended});
  CmChannel& client = ends.client;
  ends.server.listener("::", 7000);
  const uint32_t client_id = client.create_id();
  ASSERT_EQ(client.set_option(client_id, RDMA_OPTION_ID_TOS, Bytes{std::byte{0x68}}), 0);
  ASSERT_EQ(client.bind(client_id, "::1", 0), 0);
  ASSERT_EQ(client.resolve(client_id, "fe80::4d:41ff:fe4e:4102", 7000), 0);
  ASSERT_EQ(
      client.send(RDMA_USER_CM_CMD_RESOLVE_ROUTE, to_bytes(rdma_ucm_resolve_route{client_id})), 0);
  ASSERT_EQ(client.connect(client_id, offer(0x10)), 0);
  const uint32_t server_id = ends.server.next_event().id;
  ASSERT_EQ(ends.server.accept(server_id, offer(0x20)), 0);

  const auto way_out = [](CmChannel& channel, uint32_t id) {
    const ib_uverbs_ah_attr vector = attributes(channel, id, IBV_QPS_RTR).ah_attr;
    return std::array<int, 4>{attributes(channel, id, IBV_QPS_INIT).port_num, vector.port_num,
                              vector.grh.sgid_index, vector.grh.traffic_class};
  };
  EXPECT_EQ(way_out(client, client_id), (std::array{1, 1, 1, 0x68}));
  EXPECT_EQ(way_out(ends.server, server_id), (std::array{2, 2, 1, 0x68}));
}

TEST(CmConnect, AnOutageOfOnePortLeavesTheOther) {
  TwoChannels ends({.profile = kExtended});
  ends.server.listener("0.0.0.0", 7000);
  ends.computer.kernel.set_port_active(2, false);
  ASSERT_EQ(ends.client.connect(ends.client.routed("127.0.0.2", 7000), offer(1)), 0);
  EXPECT_EQ(next_status(ends.client), EventAndStatus(kUnreachable, -ETIMEDOUT));
  ASSERT_EQ(ends.client.connect(ends.client.routed("127.0.0.1", 7000), offer(1)), 0);
  EXPECT_EQ(ends.server.take_events(), CmEvents{kConnectRequest});
}

TEST(CmConnect, DataThatArrivesFirstEstablishesTheServerOnce) {
  Requested ends;
  ends.accept();
  const Bytes notice = to_bytes(rdma_ucm_notify{ends.server_id, IBV_EVENT_COMM_EST});
  ASSERT_EQ(ends.server.send(RDMA_USER_CM_CMD_NOTIFY, notice), 0);
  EXPECT_EQ(ends.server.take_events(), CmEvents{kEstablished});
  EXPECT_EQ(ends.server.send(RDMA_USER_CM_CMD_NOTIFY, notice), EISCONN);
  ASSERT_EQ(ends.client.accept(ends.client_id), 0);
  EXPECT_EQ(ends.server.take_events(), CmEvents{});
}

TEST(CmConnect, TheClientMayRejectTheReply) {
  Requested ends;
  ends.accept();
  const Bytes reject = to_bytes(rdma_ucm_reject{ends.client_id});
  ASSERT_EQ(ends.client.send(RDMA_USER_CM_CMD_REJECT, reject), 0);
  EXPECT_EQ(next_status(ends.server), EventAndStatus(kRejected, 28));
  EXPECT_EQ(ends.client.accept(ends.client_id), EINVAL);
}

TEST(CmConnect, AnIpv6WildcardServesIpv4UnlessToldNotTo) {
  for (const int family_only : {0, 1}) {
    TwoChannels ends;
    const uint32_t listener = ends.server.create_id();
    ASSERT_EQ(ends.server.set_option(listener, RDMA_OPTION_ID_AFONLY, to_bytes(family_only)), 0);
    ASSERT_EQ(ends.server.bind(listener, "::", 7000), 0);
    ASSERT_EQ(ends.server.listen(listener), 0);
    for (const char* address : {"::1", "127.0.0.1"}) {
      ASSERT_EQ(ends.client.connect(ends.client.routed(address, 7000), offer(1)), 0);
    }
    EXPECT_EQ(ends.server.take_events(), CmEvents(2 - family_only, kConnectRequest));
  }
}

TEST(CmConnect, FailsWithoutAListenerOrALink) {
  TwoChannels ends;
  ASSERT_EQ(ends.client.connect(ends.client.routed("127.0.0.1", 7000), offer(1)), 0);
  EXPECT_EQ(next_status(ends.client), EventAndStatus(kRejected, 8));
  ends.server.listener("127.0.0.1", 7000);
  ends.computer.kernel.set_port_active(1, false);
  ASSERT_EQ(ends.client.connect(ends.client.routed("127.0.0.1", 7000), offer(1)), 0);
  EXPECT_EQ(next_status(ends.client), EventAndStatus(kUnreachable, -ETIMEDOUT));
}

TEST(CmConnect, ARejectionCarriesItsData) {
  Requested ends;
  const rdma_ucm_reject reject{ends.server.next_event().id, 2, 0, {}, {'n', 'o'}};
  ASSERT_EQ(ends.server.send(RDMA_USER_CM_CMD_REJECT, to_bytes(reject)), 0);
  const rdma_ucm_event_resp event = ends.client.next_event();
  EXPECT_EQ(EventAndStatus(event.event, event.status), EventAndStatus(kRejected, 28));
  EXPECT_STREQ(reinterpret_cast<const char*>(event.param.conn.private_data), "no");
  EXPECT_EQ(ends.server.accept(reject.id, offer(1)), EINVAL);
}

TEST(CmConnect, ADatagramLookupGivesTheQpAndItsKey) {
  TwoChannels ends({.profile = kProposed});
  ends.server.listener("127.0.0.1", 7000, RDMA_PS_UDP);
  ASSERT_EQ(ends.client.connect(ends.client.routed("127.0.0.1", 7000, RDMA_PS_UDP), offer(1)), 0);
  ASSERT_EQ(ends.server.accept(ends.server.next_event().id, offer(0x20)), 0);
  const rdma_ucm_event_resp event = ends.client.next_event();
  EXPECT_EQ((std::array{event.event, event.param.ud.qp_num, event.param.ud.qkey}),
            (std::array<uint32_t, 3>{kEstablished, 0x20, 0x0123'4567}));
}

TEST(CmDisconnect, ReachesBothEndsAndIsCounted) {
  Requested ends;
  ends.establish();
  ASSERT_EQ(ends.client.disconnect(ends.client_id), 0);
  EXPECT_EQ(ends.server.take_events(), CmEvents{kDisconnected});
  ASSERT_EQ(ends.server.disconnect(ends.server_id), 0);
  EXPECT_EQ(ends.client.take_events(), (CmEvents{kDisconnected, kTimewaitExit}));
  EXPECT_EQ(ends.client.destroy_id(ends.client_id), 5u);
  EXPECT_EQ(ends.server.destroy_id(ends.server_id), 2u);  // its time-wait event was never read
  EXPECT_EQ(ends.server.destroy_id(ends.listener), 1u);
  EXPECT_TRUE(ends.computer.readable.empty());
}

TEST(CmPeerDeath, RejectsAHandshakeAndDisconnectsAConnection) {
  Requested unseen;
  unseen.server_program.close(unseen.server.file);
  EXPECT_EQ(next_status(unseen.client), EventAndStatus(kRejected, 28));

  Requested accepted;
  accepted.accept();
  accepted.client_program.close(accepted.client.file);
  EXPECT_EQ(accepted.server.take_events(), CmEvents{kRejected});

  Requested established;
  established.establish();
  established.client_program.close(established.client.file);
  EXPECT_EQ(established.server.take_events(), CmEvents{kDisconnected});
  EXPECT_EQ(established.computer.kernel.status().cm_ids.size(), 2u);
}

TEST(CmMigrate, TakesWaitingEventsAlong) {
  Requested ends;
  CmChannel second(ends.server_program);
  EXPECT_EQ(second.listen(ends.listener), ENOENT);
  const rdma_ucm_migrate_id request{0, ends.listener, static_cast<uint32_t>(ends.server.file)};
  EXPECT_EQ(second.ask<uint32_t>(RDMA_USER_CM_CMD_MIGRATE_ID, request), 0u);
  EXPECT_EQ(ends.computer.readable, std::set{second.file});
  EXPECT_EQ(second.accept(second.next_event().id, offer(1)), 0);

  // Another program's channel has no descriptor here.
  const rdma_ucm_migrate_id foreign{0, ends.client_id, static_cast<uint32_t>(ends.client.file)};
  EXPECT_EQ(second.send(RDMA_USER_CM_CMD_MIGRATE_ID, to_bytes(foreign), 4), EINVAL);
}

TEST(CmRemoval, ReachesWhatIsTiedToTheDevice) {
  Requested ends;
  ends.establish();
  ends.computer.kernel.remove_device();
  EXPECT_EQ(ends.client.take_events(), CmEvents{kDeviceRemoval});
  EXPECT_EQ(ends.server.take_events(), CmEvents{kDeviceRemoval});
  EXPECT_EQ(ends.client.disconnect(ends.client_id), ENXIO);
  EXPECT_EQ(ends.client.destroy_id(ends.client_id), 4u);
}

}  // namespace
}  // namespace mana::test

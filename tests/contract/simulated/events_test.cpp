// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "tests/contract/simulated/inject.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Events : public Pair {
 protected:
  void switch_port(uint8_t port, bool up) const {
    inject(up ? "port-up" : "port-down", {"--port", std::to_string(port)});
    const ibv_async_event event = device.wait_event();
    EXPECT_EQ(event.event_type, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    EXPECT_EQ(event.element.port_num, port);
    EXPECT_EQ(device.port_attributes(port).state, up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN);
  }
};

TEST_F(Events, V91_AFatalQpFlushesOnceItsEventIsRead) {
  stall(1);
  a.qp.post(repeat(wr::recv(2), 2));
  inject("qp-fatal", {"--qp", std::to_string(a.qp.number())});
  wait_for_fatal(a.qp);
  EXPECT_EQ(a.qp.state(), IBV_QPS_ERR);
  EXPECT_EQ(b.qp.state(), IBV_QPS_RTS);
  EXPECT_TRUE(yields(a.send_cq, flushed(1)));
  EXPECT_TRUE(yields(a.recv_cq, failed(2, IBV_WC_FATAL_ERR) + flushed(3)));
}

TEST_F(Events, V92_AShortOutageIsAnnouncedAndLosesNothing) {
  SKIP_BEFORE(kLegacy, "has no port events");
  reconnect({}, {.timeout = 19});  // seven retries of two seconds
  switch_port(1, false);
  a.buffer.fill(1);
  a.qp.post({prepare(IBV_WR_SEND, 0, a.buffer.size()), prepare(IBV_WR_RDMA_READ, 1, 100)});
  EXPECT_TRUE(is_empty(a.send_cq));
  switch_port(1, true);
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 2)));
  EXPECT_TRUE(yields(b.recv_cq, succeeded(0)));
  EXPECT_TRUE(b.buffer.holds(1));
}

TEST_F(Events, EachPortCountsItsOwnRetransmissions) {
  SKIP_BEFORE(kExtended, "has one port");
  const auto timeouts = [&](int port) {
    std::ifstream file(fmt::format("{}/ports/{}/hw_counters/requester_timeout",
                                   device.context()->device->ibdev_path, port));
    int64_t count = -1;
    file >> count;
    return count;
  };
  const std::array before{timeouts(1), timeouts(2)};
  reconnect({}, {.timeout = 10, .retry_count = 2, .port = 2});
  b.qp.destroy();
  a.qp.post(wr::write(1));
  ASSERT_TRUE(yields(a.send_cq, failed(1, IBV_WC_RETRY_EXC_ERR)));
  EXPECT_EQ(timeouts(1), before[0]);
  EXPECT_EQ(timeouts(2), before[1] + 3);
}

TEST_F(Events, V92_AnOutageOfTheSecondPortFailsOnlyItsOwnQps) {
  SKIP_BEFORE(kExtended, "has one port");
  const Endpoint second(device, Role::kRequester);
  Path path = kImpatient;
  path.port = 2;
  second.qp.connect_to(second.qp.address(path), path);
  switch_port(2, false);
  second.qp.post(wr::write(1));
  EXPECT_TRUE(yields(second.send_cq, failed(1, IBV_WC_RETRY_EXC_ERR)));
  EXPECT_TRUE(carries_traffic(a, b));
  while (device.try_event()) continue;
  switch_port(2, true);
}

using OwnNetwork = Pair;

TEST_F(OwnNetwork, V92_ANewAddressIsAnnouncedAndCarriesTraffic) {
  if (!std::getenv("MANA_TEST_OWN_NETWORK"))
    GTEST_SKIP() << "it needs a network namespace of its own";
  run_program({"ip", "address", "add", "127.7.7.7/32", "dev", "lo"});
  EXPECT_EQ(device.wait_event().event_type, IBV_EVENT_GID_CHANGE);

  constexpr ibv_gid kAdded{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 7, 7, 7}};
  uint8_t index = 0;
  while (std::memcmp(device.gid(1, index).raw, kAdded.raw, sizeof kAdded) != 0) ++index;
  reconnect({}, {.gid_index = index});
  EXPECT_TRUE(carries_traffic(a, b));
}

}  // namespace
}  // namespace mana::test

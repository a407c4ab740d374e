// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

using Ports = Pair;

TEST_F(Ports, EachIsActiveRoceV2AndCarriesTraffic) {
  const uint8_t count = device.attributes().phys_port_cnt;
  ASSERT_GE(count, 1);
  for (uint8_t port = 1; port <= count; ++port) {
    SCOPED_TRACE(int{port});
    const ibv_port_attr attr = device.port_attributes(port);
    EXPECT_TRUE(attr.state == IBV_PORT_ACTIVE && attr.link_layer == IBV_LINK_LAYER_ETHERNET);
    ibv_gid_entry entry{};
    ASSERT_EQ(ibv_query_gid_ex(device.context(), port, 0, &entry, 0), 0);
    EXPECT_EQ(entry.gid_type, IBV_GID_TYPE_ROCE_V2);

    reconnect({}, {.port = port});
    EXPECT_EQ(a.qp.query().port_num, port);
    EXPECT_TRUE(carries_traffic(a, b));
  }
}

TEST_F(Ports, OneThatDoesNotExistIsEinval) {
  renew();
  for (const int port : {0, device.attributes().phys_port_cnt + 1}) {
    ibv_port_attr attr{};
    EXPECT_EQ(ibv_query_port(device.context(), port, &attr), EINVAL) << port;
    EXPECT_EQ(a.qp.try_modify(to_init({.port = static_cast<uint8_t>(port)})), EINVAL) << port;
  }
}

}  // namespace
}  // namespace mana::test

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""libmana against Linux's software RoCE device, rxe, which is on the guest's second port."""

from contextlib import contextmanager

import pytest

from harness.processes import sh

pytestmark = pytest.mark.full

RXE_ADDRESS = "192.0.2.100"
BESIDE = "ip netns exec rxe"

# In one network namespace, the two ports would reach each other without the wire.
SET_UP = f"""set -e
modprobe rdma_rxe
ip address add fd00::1/64 dev eth0 nodad
ip netns add rxe
ip link set eth1 netns rxe mtu 9000 up
ip -netns rxe address add {RXE_ADDRESS}/24 dev eth1
ip -netns rxe address add fd00::100/64 dev eth1 nodad
{BESIDE} rdma link add rxe0 type rxe netdev eth1
for port in mana_0 rxe0; do
  until grep -qs ^fd00 /sys/class/infiniband/$port/ports/1/gids/[0-7]; do sleep 0.1; done
done
"""
TEAR_DOWN = f"""set -e
{BESIDE} rdma link delete rxe0
ip -netns rxe link set eth1 netns 1
ip netns delete rxe
ip address delete fd00::1/64 dev eth0
"""


@contextmanager
def rxe_in(guest):
    guest.run(sh(SET_UP))
    yield
    guest.run(sh(TEAR_DOWN))


def test_every_opcode_in_both_roles(guest):
    with rxe_in(guest):
        guest.run("rxe_test --gtest_brief=1").says(r"^\[  PASSED  \] 32 tests")

        # Each kernel's connection manager talks to the other's, ours through QP 1.
        for near, far, address in ("", BESIDE, guest.address), (BESIDE, "", RXE_ADDRESS):
            server = guest.start(near, "rping -s -V -C 10 -a", address)
            server.until(
                lambda at=near: "LISTEN" in guest.run(at, "rdma resource show cm_id").stdout
            )
            guest.run(far, "rping -c -v -V -C 10 -a", address).says("rdma-ping-9")
            server.finish()


def test_two_percent_loss(boot):
    [guest] = boot(device_options=("--loss=2%",))
    with rxe_in(guest):
        suite = guest.run("rxe_test --gtest_brief=1 --gtest_filter=-*Failures*")
        suite.says(r"^\[  PASSED  \] 27 tests")
    # Each side has noticed a gap in what the other sent.
    assert guest.counter("requester_oos_nak") > 0
    assert guest.counter("responder_oos") > 0

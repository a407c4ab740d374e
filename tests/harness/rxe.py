# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Linux's software RoCE device, rxe, on a guest's second port."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.guests import Guest
from harness.processes import sh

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
# A port that has just come up may miss a solicitation, and ibv_modify_qp waits for only one.
for address in {RXE_ADDRESS} fd00::100; do
  until ip neighbour show "$address" | grep -q REACHABLE; do
    ip neighbour replace "$address" dev eth0 use
    sleep 0.1
  done
done
"""
TEAR_DOWN = f"""set -e
{BESIDE} rdma link delete rxe0
ip -netns rxe link set eth1 netns 1
ip netns delete rxe
ip address delete fd00::1/64 dev eth0
"""


@contextmanager
def rxe_in(guest: Guest) -> Iterator[None]:
    guest.run(sh(SET_UP))
    yield
    guest.run(sh(TEAR_DOWN))

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""librdmacm's rping. Each ping is a READ and a WRITE by the server, which the client compares."""

import pytest

from harness.marks import full

FAULTS = "--loss 2% --reorder 2%"


def lost_its_own_race(job):
    """At its very end rping closes its event channel without stopping the thread that reads it."""
    return (
        job.status == 255
        and job.find("rdma_get_cm_event: Bad file descriptor")
        and not job.find("failed|mismatch")
    )


def ping(simulated, address="127.0.0.1", pings=100, both="", client="", **keywords):
    shared = f"-V -a {address} -C {pings} {both}"
    commands = f"rping -s {shared}", f"rping -c {client} {shared}"
    simulated.pair(*commands, listens="cm", forgive=lost_its_own_race, **keywords)
    simulated.counted(rx_read_requests=pings, rx_write_requests=pings)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"], ids=["ipv4", "ipv6"])
def test_loopback(fabric, profile, address):
    with fabric(profile) as simulated:
        ping(simulated, address)


def test_udev_names(fabric):
    with fabric("legacy", "--udev-names") as simulated:
        ping(simulated)


def test_without_guest_rdma_connecting_gives_eproto(fabric):
    with fabric("legacy", "--no-guest-rdma") as simulated:
        server = simulated.start("rping -s -a 127.0.0.1")
        server.until(lambda: simulated.is_listening("cm"))
        client = simulated.start("rping -c -a 127.0.0.1 -C 1")
        server.until_it_says("rdma_accept: Protocol error")
        assert server.finish(status=None).status != 0 and client.finish(status=None).status != 0


def test_own_qp(fabric, profile):
    with fabric(profile) as simulated:
        ping(simulated, both="-q")


# The last packet of a message takes a second to time out, so the quick case has few messages.
@pytest.mark.parametrize("pings, size", [(8, 65535), full(100, 4096)])
def test_lossy(fabric, profile, pings, size):
    with fabric(profile, FAULTS) as simulated:
        ping(simulated, pings=pings, both=f"-S {size}", counters={"responder_oos": 1})


# The second port has its addresses without any on the host.
@pytest.mark.parametrize(
    "port, address",
    [(1, "127.0.0.1"), (2, "127.0.0.2"), (2, "fe80::4d:41ff:fe4e:4102%lo")],
    ids=["1", "2", "2-ipv6"],
)
def test_port(fabric, port, address):
    with fabric("extended") as simulated:
        ping(simulated, address)
        simulated.counted(port, rx_write_requests=100)


def test_port_1_to_port_2(fabric):
    with fabric("extended") as simulated:
        ping(simulated, "127.0.0.2", client="-I 127.0.0.1")
        simulated.counted(1, rx_write_requests=100)
        simulated.counted(2, rx_send_requests=200)


def test_host_address(network, fabric):
    address = network.add_ethernet()
    with fabric() as simulated:
        ping(simulated, address)


@pytest.mark.full
@pytest.mark.parametrize(
    "server, client", [("microsoft", "microsoft"), ("microsoft", "legacy"), ("legacy", "microsoft")]
)
def test_providers(fabric, server, client):
    with fabric() as simulated:
        ping(simulated, providers=(server, client))

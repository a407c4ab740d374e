# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""libibverbs' own examples."""

import pytest

from harness.fabric import DEVICE, SOFT_UD
from harness.marks import full
from harness.processes import need, run

FLAGS = {"polling": "", "events": "-e", "builders": "-N"}
ACKNOWLEDGE = 17


def play(pair, transport, profile, mode, **keywords):
    command = f"ibv_{transport}_pingpong {FLAGS[mode]} -d {DEVICE} -g 0 -c"
    pair(
        command, f"{command} 127.0.0.1", profile, spins=True, expect=["^1000 iters in"], **keywords
    )


@pytest.mark.parametrize("mode", FLAGS)
def test_rc(pair, profile, mode):
    play(pair, "rc", profile, mode)


@pytest.mark.parametrize("mode", ["polling", "events"])
def test_uc(pair, mode):
    play(pair, "uc", "extended", mode)


@pytest.mark.parametrize(
    "profile, mode",
    [
        ("legacy", "polling"),
        full("legacy", "events"),
        full("proposed", "polling"),
        ("proposed", "events"),
    ],
)
def test_srq(pair, profile, mode):
    play(pair, "srq", profile, mode, counters={"rx_bytes": 2 * 1000 * 4096})


@pytest.mark.parametrize("mode", ["polling", "events"])
def test_ud(pair, mode):
    play(pair, "ud", "proposed", mode)


# While both ends poll on the only cores, each datagram waits for the scheduler.
@pytest.mark.parametrize("mode", [full("polling"), "events"])
def test_soft_ud(pair, mode):
    play(pair, "ud", "legacy", mode, counters=SOFT_UD)


def test_no_port_is_active_without_guest_rdma(fabric):
    devinfo = f"ibv_devinfo -d {DEVICE}"
    with fabric("extended", "--no-guest-rdma") as simulated:
        simulated.run(devinfo).says("PORT_INIT").never_says("PORT_ACTIVE")
        simulated.run(devinfo, MANA_SOFT_VERBS=0).says("PORT_ACTIVE").never_says("PORT_INIT")


@pytest.mark.parametrize("transport", ["rc", "uc", "ud"])
def test_capture(pair, transport):
    """Each direction has a message's opcodes twice, numbered from the PSN that its sender chose."""
    need("tshark")
    message_bytes, opcodes = {
        "rc": (2500, [0, 1, 2]),  # SEND first, middle and last
        "uc": (2500, [32, 33, 34]),
        "ud": (1000, [100]),  # SEND only
    }[transport]
    command = f"ibv_{transport}_pingpong -d {DEVICE} -g 0 -e -n 2 -s {message_bytes}"
    client = pair(command, f"{command} 127.0.0.1", "proposed", "--pcap capture")

    fields = "infiniband.bth.destqp infiniband.bth.opcode infiniband.bth.psn ip.checksum.status"
    columns = [f"-e{field}" for field in [*fields.split(), "_ws.malformed"]]
    table = run("tshark -r capture -n -o ip.check_checksum:TRUE -T fields", columns).stdout
    packets = []
    for line in table.splitlines():
        qp, opcode, psn, checksum, malformed = line.split("\t")
        assert checksum == "1" and not malformed
        packets.append((int(qp, 16), int(opcode), int(psn)))

    def printed(end, field):
        return int(client.find(rf"^ *{end} address:.* {field} (0x[0-9a-f]+)")[1], 16)

    for sender, receiver in ("local", "remote"), ("remote", "local"):
        numbered = enumerate(2 * opcodes, printed(sender, "PSN"))
        qp = printed(receiver, "QPN")
        found = [packet for packet in packets if packet[0] == qp and packet[1] != ACKNOWLEDGE]
        assert found == [(qp, opcode, psn & 0xFFFFFF) for psn, opcode in numbered]

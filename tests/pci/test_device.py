# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The process of `mana-sim device`, with the test in QEMU's place."""

import socket
import struct
from pathlib import Path

from harness.build import SIM
from harness.processes import run, start

WRITE = 10


def serve(*sockets, options=""):
    device = start(SIM, "device", options, [f"--socket={name}" for name in sockets])
    device.until(lambda: all(Path(name).is_socket() for name in sockets))
    return device


def connect(name):
    client = socket.socket(socket.AF_UNIX)
    client.connect(name)
    return client


def store(client, offset, data):
    """Writes to BAR 0, and waits for the reply."""
    header = struct.pack("<HHIII", 1, WRITE, 32 + len(data), 0, 0)
    client.sendall(header + struct.pack("<QII", offset, 0, len(data)) + data)
    assert len(client.recv(32, socket.MSG_WAITALL)) == 32


def files():
    return {path.name for path in Path().iterdir() if not path.is_dir()}


def test_it_ends_with_its_last_guest():
    device = serve("one", "two", options="--strict --pcap capture")
    assert Path("one").stat().st_mode & 0o777 == 0o600
    with connect("one") as first:
        store(first, 0x1000, bytes(4))
    with connect("two") as second:
        store(second, 0x1000, bytes(4))
    assert not device.finish().output
    assert files() == {"capture"}


def test_a_violation_decides_the_status_only_if_strict():
    for options, status in ("", 0), ("--strict", 123):
        device = serve("one", "two", options=options)
        with connect("two") as guest:
            store(guest, 0x10000, bytes(4))
            device.process.terminate()
            device.finish(status).says("VIOLATION: guest 2: .*no whole doorbell", "guests: 1$")
        assert not files()


def test_misuse_is_explained_and_harms_no_file():
    Path("taken").write_text("mine")
    for line, status, pattern in [
        ("", 2, "needs --socket"),
        ("--socket a --clock-divisor 0", 2, "'0' is not a number from 1 to 1000"),
        ("--socket a --loss 2", 2, "2%"),
        ("--socket a --socket taken --pcap taken", 125, "cannot listen on taken: File exists"),
        ("--socket a --socket a", 125, "File exists"),
        ("--socket absent/a", 125, "No such file"),
        (f"--socket {'x' * 200}", 125, "too long"),
        ("--socket a --pcap absent/a", 125, "cannot create absent/a"),
    ]:
        run(SIM, "device", line, status=status).says(pattern)
    assert files() == {"taken"}
    assert Path("taken").read_text() == "mine"

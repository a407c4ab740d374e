# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""SPDK's NVMe-oF target and initiators, from PATH.

No distribution packages them, so this is skipped without them even in CI. They run without huge
pages. Before release 25.09, SPDK then registers no memory with any RDMA device, and fails with
"No translation for ptr".
"""

import filecmp
import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from harness.fabric import DEVICE, qps, status
from harness.processes import words
from harness.spdk import NQN, OPTIONS, configuration, target_at, transport_address

IP = "127.0.0.1"
ADDRESS = transport_address(IP)
QUEUES = 64
SRQ_DEPTH = 4096  # SPDK's default
INITIATOR_CORE = 2 if len(os.sched_getaffinity(0)) > 1 else 1

INITIATOR = {"bdev": {"bdev_nvme_attach_controller": {"name": "remote", "subnqn": NQN, **ADDRESS}}}


def configured(name, subsystems):
    """Writes an application's configuration, and returns its options."""
    Path(f"{name}.json").write_text(configuration(subsystems))
    return words(OPTIONS, "-r", Path.cwd() / f"{name}.sock", f"--json {name}.json")


def receives_posted():
    """Asks the target how many receives it has posted on the RDMA device."""
    with socket.socket(socket.AF_UNIX) as rpc:
        rpc.connect("target.sock")
        rpc.sendall(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "nvmf_get_stats"}).encode())
        (group,) = json.loads(rpc.makefile().readline())["result"]["poll_groups"]
    devices = group["transports"][0]["devices"]
    return sum(device["total_recv_wrs"] for device in devices if device["name"] == DEVICE)


def perf(io_bytes, queues, seconds):
    target = " ".join(f"{key}:{value}" for key, value in {**ADDRESS, "subnqn": NQN}.items())
    load = f"-P {queues} -q 16 -w randrw -M 50 -o {io_bytes} -t {seconds}"
    return words("spdk_nvme_perf --no-huge -s 512 -c", INITIATOR_CORE, load, ["-r", target])


def write_and_read_back(simulated, io_bytes):
    count = Path("written").write_bytes(os.urandom(4 << 20)) // io_bytes
    copy = words("spdk_dd", configured("initiator", INITIATOR), "-s 512 -m", INITIATOR_CORE)
    copy += words("--qd 16 --bs", io_bytes)
    simulated.run(copy, "--if written --ob remoten1")
    simulated.run(copy, f"--ib remoten1 --of read-{io_bytes} --count {count}")
    assert filecmp.cmp("written", f"read-{io_bytes}", shallow=False)


@pytest.mark.parametrize("options", [{}, {"no_srq": True}], ids=["defaults", "no_srq"])
@pytest.mark.parametrize("profile", ["legacy", "proposed"])
def test_nvme_target(fabric, profile, options, scratch, monkeypatch):
    for program in "nvmf_tgt", "spdk_nvme_perf", "spdk_dd":
        if not shutil.which(program):
            pytest.skip(f"{program} is not on PATH")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(scratch))
    with fabric(profile) as simulated:
        settings = configured("target", target_at(IP, **options))
        target = simulated.start("nvmf_tgt", settings, "-s 1024 -m 1")
        target.until(lambda: simulated.is_listening("cm"))
        pid = status()["contexts"][0]["pid"]
        # Without a QP, only an SRQ can take receives.
        assert not qps(pid)
        assert receives_posted() == (0 if options else SRQ_DEPTH)

        for io_bytes, queues in (4096, QUEUES), (131072, 16):
            simulated.run(perf(io_bytes, queues, 1))
            write_and_read_back(simulated, io_bytes)

        # The target must free every queue of an initiator that is killed at work.
        target.until(lambda: not qps(pid))
        initiator = simulated.start(perf(131072, QUEUES, 1000))
        initiator.until(lambda: sum(qp["received_messages"] > 16 for qp in qps(pid)) >= QUEUES)
        initiator.process.kill()
        initiator.finish(137)
        target.until(lambda: not qps(pid))

        target.process.terminate()
        target.finish()
        simulated.counted(rx_packets=1)
        simulated.until_unused()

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
from pathlib import Path

import pytest

from harness.fabric import qps, status
from harness.processes import words

NQN = "nqn.2016-06.io.spdk:mana"
ADDRESS = {"trtype": "RDMA", "adrfam": "IPv4", "traddr": "127.0.0.1", "trsvcid": "4420"}
OPTIONS = "--no-huge --no-pci --disable-cpumask-locks"
INITIATOR_CORE = 2 if len(os.sched_getaffinity(0)) > 1 else 1

# These give the methods that configure each subsystem, in order, with their parameters.
TARGET = {
    "bdev": {"bdev_malloc_create": {"name": "disk", "num_blocks": 16384, "block_size": 4096}},
    "nvmf": {
        "nvmf_create_transport": {"trtype": "RDMA"},
        "nvmf_create_subsystem": {"nqn": NQN, "allow_any_host": True},
        "nvmf_subsystem_add_ns": {"nqn": NQN, "namespace": {"bdev_name": "disk"}},
        "nvmf_subsystem_add_listener": {"nqn": NQN, "listen_address": ADDRESS},
    },
}
INITIATOR = {"bdev": {"bdev_nvme_attach_controller": {"name": "remote", "subnqn": NQN, **ADDRESS}}}


def configured(name, subsystems):
    """Writes an application's configuration, and returns its options."""
    entries = [
        {"subsystem": subsystem, "config": [{"method": m, "params": p} for m, p in calls.items()]}
        for subsystem, calls in subsystems.items()
    ]
    Path(f"{name}.json").write_text(json.dumps({"subsystems": entries}))
    return words(OPTIONS, "-r", Path.cwd() / f"{name}.sock", f"--json {name}.json")


def perf(io_bytes, seconds):
    target = " ".join(f"{key}:{value}" for key, value in {**ADDRESS, "subnqn": NQN}.items())
    load = f"-P 16 -q 64 -w randrw -M 50 -o {io_bytes} -t {seconds}"
    return words("spdk_nvme_perf --no-huge -s 512 -c", INITIATOR_CORE, load, ["-r", target])


def write_and_read_back(simulated, io_bytes):
    count = Path("written").write_bytes(os.urandom(16 << 20)) // io_bytes
    copy = words("spdk_dd", configured("initiator", INITIATOR), "-s 512 -m", INITIATOR_CORE)
    copy += words("--qd 16 --bs", io_bytes)
    simulated.run(copy, "--if written --ob remoten1")
    simulated.run(copy, f"--ib remoten1 --of read-{io_bytes} --count {count}")
    assert filecmp.cmp("written", f"read-{io_bytes}", shallow=False)


def test_nvme_target(fabric, profile, scratch, monkeypatch):
    for program in "nvmf_tgt", "spdk_nvme_perf", "spdk_dd":
        if not shutil.which(program):
            pytest.skip(f"{program} is not on PATH")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(scratch))
    with fabric(profile) as simulated:
        target = simulated.start("nvmf_tgt", configured("target", TARGET), "-s 1024 -m 1")
        target.until(lambda: simulated.is_listening("cm"))
        pid = status()["contexts"][0]["pid"]
        for io_bytes in 4096, 131072:
            simulated.run(perf(io_bytes, 2))
            write_and_read_back(simulated, io_bytes)

        # The target must free every queue of an initiator that is killed at work.
        target.until(lambda: not qps(pid))
        initiator = simulated.start(perf(131072, 100))
        initiator.until(lambda: sum(qp["received_messages"] > 64 for qp in qps(pid)) >= 16)
        initiator.process.kill()
        initiator.finish(137)
        target.until(lambda: not qps(pid))

        target.process.terminate()
        target.finish()
        simulated.counted(rx_packets=1)
        simulated.until_unused()

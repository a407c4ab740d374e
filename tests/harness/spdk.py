# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""How the tests configure SPDK's applications."""

import json
from typing import Any

# This gives the methods that configure each subsystem, in order, with their parameters.
Subsystems = dict[str, dict[str, dict[str, Any]]]

NQN = "nqn.2016-06.io.spdk:mana"
OPTIONS = "--no-huge --no-pci --disable-cpumask-locks"


def transport_address(ip: str) -> dict[str, str]:
    return {"trtype": "RDMA", "adrfam": "IPv4", "traddr": ip, "trsvcid": "4420"}


def target_at(ip: str, **transport_options: Any) -> Subsystems:
    """An NVMe-oF target with a disk of 64 MiB."""
    return {
        "bdev": {"bdev_malloc_create": {"name": "disk", "num_blocks": 16384, "block_size": 4096}},
        "nvmf": {
            "nvmf_create_transport": {"trtype": "RDMA", **transport_options},
            "nvmf_create_subsystem": {"nqn": NQN, "allow_any_host": True},
            "nvmf_subsystem_add_ns": {"nqn": NQN, "namespace": {"bdev_name": "disk"}},
            "nvmf_subsystem_add_listener": {"nqn": NQN, "listen_address": transport_address(ip)},
        },
    }


def configuration(subsystems: Subsystems) -> str:
    """Returns the text of the file that --json takes."""
    entries = [
        {"subsystem": subsystem, "config": [{"method": m, "params": p} for m, p in calls.items()]}
        for subsystem, calls in subsystems.items()
    ]
    return json.dumps({"subsystems": entries})

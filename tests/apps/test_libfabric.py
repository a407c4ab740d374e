# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""libfabric's verbs provider, alone and under Debian's Open MPI.

It ignores loopback, so the namespace gets an Ethernet interface. Counted bytes show that nothing
took another way.
"""

from harness.build import BUILD
from harness.processes import missing


def test_pingpong(network, pair, profile):
    # Reliable datagrams are left to MPI: with those, an end of fi_pingpong can lose its last
    # completions to its peer's shutdown.
    command = "fi_pingpong -p verbs -e msg -c -I 10"
    client = f"{command} {network.add_ethernet()}"
    # It makes ten round trips at each of six sizes.
    counters = {"rx_bytes": 2 * 10 * (64 + 256 + 1024 + 4096 + 65536 + 1048576)}
    pair(command, client, profile, expect=["^1m +10 +=10 "], counters=counters)


def test_open_mpi(network, fabric, profile):
    all_to_all = BUILD / "tests/bin/all_to_all"
    if not all_to_all.exists():
        missing("all_to_all is not built, which takes Open MPI's headers")
    mpirun = """mpirun --allow-run-as-root --oversubscribe -np 4 --mca oob_tcp_if_include lo
        --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs --mca btl self
        --mca osc pt2pt"""
    # libfabric sends these inline, through its own buffers, in segments, and by RDMA READ.
    blocks = [4, 4096, 65536, 1048576]
    total_bytes = 12 * sum(blocks)
    network.add_ethernet()
    with fabric(profile) as simulated:
        job = simulated.run(mpirun, all_to_all, "collective", blocks)
        job.says(f"^4 ranks exchanged {total_bytes} bytes, of which 0 were wrong$")
        simulated.counted(rx_bytes=total_bytes, rx_read_requests=12)
        simulated.until_unused()

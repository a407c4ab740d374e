# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""conda-forge's MPICH and Open MPI, with the settings of docs/applications.md and no others."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.build import setting
from harness.conda import conda_prefix
from harness.fabric import DEVICE, qps
from harness.processes import run

SOURCE = Path(__file__).with_name("all_to_all.c")
PROFILES = ["legacy", "proposed"]
RANKS = 4
PAIRS = RANKS * (RANKS - 1)
KIB, MIB = 1 << 10, 1 << 20

# Between them, these go inline, in one buffer of the library's, in several, and by RDMA.
SMALL_BLOCKS = [1, 100, 4 * KIB + 1, 20 * KIB, 256 * KIB, MIB]
LARGEST_MESSAGE = 16 * MIB  # the adapter's


@dataclass
class Mpi:
    environment: str
    options: str  # of mpiexec
    without_shared_memory: str  # further options, which make one host's ranks cross the adapter
    largest_block: int


# The tests run as root, and with more ranks than processors.
ALLOWANCES = "--allow-run-as-root --oversubscribe"
MPIS = {
    "mpich": Mpi("mpich", "", "-genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS ^sm", 64 * MIB),
    "open_mpi": Mpi("openmpi", ALLOWANCES, "--mca btl ^sm", LARGEST_MESSAGE),
    "open_mpi_on_ucx": Mpi(
        "openmpi",
        f"{ALLOWANCES} --mca pml ucx --mca osc ucx --mca opal_common_ucx_devices any",
        "-x UCX_TLS=^sm",
        64 * MIB,
    ),
}


def start_job(simulated, mpi, options, method, blocks):
    """Returns a job whose data was all right, and which waits with its connections open."""
    prefix = conda_prefix(mpi.environment)
    compiler = dict.fromkeys(["MPICH_CC", "OMPI_CC"], setting("CMAKE_C_COMPILER"))
    rpath = [f"-Wl,-rpath,{prefix}/lib"]
    run(prefix / "bin/mpicc", "-O3 -o all_to_all", SOURCE, rpath, **compiler)
    mpiexec = [prefix / "bin/mpiexec", "-n", RANKS]
    program = ["./all_to_all", "--wait", method, *blocks]
    job = simulated.start(mpiexec, mpi.options, options, program, provider="chosen")
    job.until_it_says("^waiting$")
    return job.says(f"^4 ranks exchanged {PAIRS * sum(blocks)} bytes, of which 0 were wrong$")


def finish(simulated, job):
    job.finish().never_says("(?i)error|warn|fail|mana-sim:")
    simulated.until_unused()


def exchange_over_rc(simulated, mpi, method, blocks, options=""):
    job = start_job(simulated, mpi, f"{mpi.without_shared_memory} {options}", method, blocks)
    carried = sum(qp["received_bytes"] for qp in qps() if qp["type"] == "RC")
    assert carried >= PAIRS * sum(blocks)
    finish(simulated, job)


def test_mpich(vm):
    with vm("legacy") as simulated:
        exchange_over_rc(simulated, MPIS["mpich"], "collective", SMALL_BLOCKS)


@pytest.mark.full
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", MPIS)
def test_all_to_all(vm, name, profile):
    mpi = MPIS[name]
    with vm(profile) as simulated:
        exchange_over_rc(simulated, mpi, "collective", [*SMALL_BLOCKS, mpi.largest_block])


@pytest.mark.full
@pytest.mark.parametrize("method", ["put", "get", "accumulate"])
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", ["mpich", "open_mpi_on_ucx"])
def test_one_sided(vm, name, profile, method):
    with vm(profile) as simulated:
        exchange_over_rc(simulated, MPIS[name], method, SMALL_BLOCKS)


@pytest.mark.full
@pytest.mark.parametrize("profile, method", [("legacy", "put"), ("proposed", "accumulate")])
def test_one_sided_without_ucx(vm, profile, method):
    """Open MPI refuses libfabric's verbs provider for these, so they work but go over TCP."""
    mpi = MPIS["open_mpi"]
    with vm(profile) as simulated:
        job = start_job(simulated, mpi, mpi.without_shared_memory, method, SMALL_BLOCKS)
        finish(simulated, job)


@pytest.mark.full
def test_two_ports(fabric, address):
    one_port = f"-genv UCX_NET_DEVICES {DEVICE}:1"
    with fabric("proposed") as simulated:
        exchange_over_rc(simulated, MPIS["mpich"], "collective", SMALL_BLOCKS, one_port)


@pytest.mark.full
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("machine", ["", "--no-guest-rdma"], ids=["usual", "without_guest_rdma"])
@pytest.mark.parametrize("name", ["mpich", "open_mpi"])
def test_one_host_with_no_setting(vm, name, machine, profile):
    with vm(profile, machine) as simulated:
        finish(simulated, start_job(simulated, MPIS[name], "", "collective", SMALL_BLOCKS))

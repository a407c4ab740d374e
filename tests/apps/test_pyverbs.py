# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rdma-core's own test suite, from Debian's rdma-core and python3-pyverbs."""

import shutil
import sys
from pathlib import Path

import pytest

from harness.build import CACHE
from harness.fabric import DEVICE
from harness.marks import full
from harness.processes import missing, run

HERE = Path(__file__).parent
SUITE = "usr/share/doc/rdma-core/tests"
MODULES = "usr/lib/python3/dist-packages"
PROFILES = ["legacy", "extended", "proposed"]

# Patterns for the tests that say nothing about the provider, each with the profiles it holds for.
LEFT_OUT = {
    # They depend on the host's GPU or huge pages.
    "dmabuf|cuda|huge": PROFILES,
    # They fail instead of skipping where a memory window can be allocated but not bound.
    r"MWTest\.test_(invalidate_)?mw_type": ["extended", "proposed"],
    # It expects sends to have completed without waiting for them, and so races with the adapter.
    "test_resize_cq": PROFILES,
}


def find_root():
    """Prefers the packages as scripts/test has unpacked them to the installed ones."""
    for root in CACHE / "pyverbs", Path("/"):
        if (root / SUITE).is_dir() and (root / MODULES / "pyverbs").is_dir():
            return root
    return missing("this needs Debian's rdma-core and python3-pyverbs, which scripts/test unpacks")


def listed_for(profile):
    """A line of the list names the first profile on which the test passes."""
    rows = [line.split() for line in (HERE / "pyverbs_passing.txt").read_text().splitlines()]
    return {row[1] for row in rows if row and row[0] in PROFILES[: PROFILES.index(profile) + 1]}


@pytest.mark.parametrize("profile", ["legacy", full("extended"), "proposed"])
def test_suite(network, fabric, profile):
    """Exactly the listed tests must pass, since the suite skips whatever gives EOPNOTSUPP."""
    root = find_root()
    shutil.copytree(root / SUITE, "tests")
    run("gunzip --recursive tests")
    left_out = "|".join(pattern for pattern, profiles in LEFT_OUT.items() if profile in profiles)
    runner = [sys.executable, HERE / "run_pyverbs.py", left_out]
    network.add_ethernet()
    with fabric(profile) as simulated:
        simulated.run(runner, f"--dev {DEVICE} --gid 0", PYTHONPATH=root / MODULES)
        simulated.counted(rx_packets=1)
        simulated.until_unused()
    assert set(Path("passed").read_text().split()) == listed_for(profile)

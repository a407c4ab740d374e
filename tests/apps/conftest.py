# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The fixtures that only the applications use."""

from contextlib import contextmanager

import pytest

from harness.build import SIM
from harness.fabric import status
from harness.marks import full
from harness.processes import run


@pytest.fixture(params=["legacy", full("extended")])
def profile(request):
    """Every case here starts a fabric and real programs, so the second WQE format is `full`."""
    return request.param


@pytest.fixture
def address(network):
    """The address of an Ethernet interface. libfabric ignores loopback."""
    return network.add_ethernet()


@pytest.fixture
def vm(fabric, address):
    """Like `fabric`, but as in a VM with one network interface: only the first port is up.

    UCX 1.18 and later confuse the ports of one PCI function. test_mpi.py has the cure for that.
    """

    @contextmanager
    def start_vm(profile, options=""):
        with fabric(profile, options) as simulated:
            if len(status()["port_counters"]) > 1:
                run(SIM, "inject port-down --port 2")
            yield simulated

    return start_vm

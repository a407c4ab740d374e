# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The fixtures of the tests that drive processes."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import processes  # noqa: E402
from harness.ctest import (  # noqa: E402, F401
    pytest_addoption,
    pytest_collection_finish,
    pytest_sessionfinish,
)
from harness.fabric import Fabric, nothing_is_left  # noqa: E402
from harness.network import Network  # noqa: E402

# Termination cleans up as Ctrl-C does.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(autouse=True)
def scratch(monkeypatch):
    """The test's working directory, which also holds its fabrics. No process outlives it."""
    # Unlike pytest's tmp_path, this is short enough for sockets, and another user can be let in.
    with tempfile.TemporaryDirectory(prefix="mana-test.", dir="/tmp") as directory:
        for variable, folder in ("MANA_SIM_TMPDIR", "fabrics"), ("MANA_TEST_LOGS", "logs"):
            Path(directory, folder).mkdir()
            monkeypatch.setenv(variable, f"{directory}/{folder}")
        for variable in "MANA_SIM_FABRIC", "MANA_WQE_FORMAT", "CONDA_PREFIX":
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("PATH", os.environ["PATH"] + ":/usr/sbin:/sbin")
        monkeypatch.chdir(directory)
        with processes.supervision():
            yield Path(directory)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call():
    """Runs after each test that has passed so far."""
    assert nothing_is_left(), "a fabric left files behind"


@pytest.fixture
def network(monkeypatch):
    """A network namespace of the test's own, in which all its commands run."""
    namespace = Network()
    monkeypatch.setattr(processes, "launcher", namespace.prefix)
    return namespace


@pytest.fixture
def fabric(network):
    """Makes a Fabric in that namespace: `with fabric(profile, options) as simulated`."""
    return Fabric


@pytest.fixture
def pair(fabric):
    """Runs a server and its client on a new fabric. Fabric.pair() explains the keywords."""

    def run_pair(server, client, profile="legacy", options="", **keywords):
        with fabric(profile, options) as simulated:
            return simulated.pair(server, client, **keywords)

    return run_pair


@pytest.fixture(params=["legacy", "extended"])
def profile(request):
    """Runs the test once for each WQE format, unless it has its own parameter of this name."""
    return request.param

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A pytest plugin that makes each test a CTest case. cmake/pytest_cases.cmake is its other half."""

from pathlib import Path

import pytest

SKIP_RETURN_CODE = 77


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--ctest-file", type=Path, help="list the tests in this file, for CTest")


def describe(test: pytest.Function) -> str:
    """Names the case of sim/test_faults.py::test_loss[a-b] `sim.faults.loss.a.b`."""
    name = [test.path.parent.name, test.path.stem, test.originalname]
    name = [part.removeprefix("test_") for part in name]
    if hasattr(test, "callspec"):
        name += test.callspec.id.split("-")
    labels = "full" if test.get_closest_marker("full") else ""
    # A server and its client may both spin.
    properties = {"PROCESSORS": 2 if "fabric" in test.fixturenames else 1}
    for marker in test.iter_markers("ctest"):
        properties |= marker.kwargs
    arguments = [".".join(name), test.nodeid, labels]
    arguments += [str(word) for pair in properties.items() for word in pair]
    return f"pytest_case({' '.join(f'[==[{word}]==]' for word in arguments)})\n"


def pytest_collection_finish(session: pytest.Session) -> None:
    if file := session.config.getoption("ctest_file"):
        tests = [test for test in session.items if isinstance(test, pytest.Function)]
        file.write_text("".join(map(describe, tests)))


def pytest_sessionfinish(session: pytest.Session) -> None:
    outcomes = session.config.pluginmanager.getplugin("terminalreporter").stats
    if session.exitstatus == 0 and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = SKIP_RETURN_CODE

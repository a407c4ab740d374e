# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running mana-check, and reading its JSON report."""

from typing import Any

from harness.build import CHECK
from harness.fabric import IS_RENAMED
from harness.processes import Part, run, words

# Patient enough for a busy machine.
PATIENT_CHECK = words(CHECK, "--timeout 60")


def report(*command: Part, status: int = 0, **env: Any) -> Any:
    return run(*command, "--json", status=status, **env).json()


def named(result: Any, verdict: str) -> list[str]:
    """Returns the names of the checks that have this verdict."""
    return [check["name"] for check in result["checks"] if check["verdict"] == verdict]


def problems(result: Any) -> list[str]:
    """Returns their names, without the warning that a run with udev's names always gets."""
    names = [problem["name"] for problem in result["problems"]]
    return [name for name in names if not (IS_RENAMED and name == "ethernet-first")]


def all_checks() -> list[str]:
    return [line.split()[0] for line in run(CHECK, "--list").stdout.splitlines()]

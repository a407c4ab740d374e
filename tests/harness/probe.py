# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""kernel_probe, which prints a kernel's answers to good and bad calls."""

import difflib

from harness.build import BUILD
from harness.fabric import Fabric
from harness.guests import Guest
from harness.processes import Part


def ask(kernel: Guest | Fabric, address: str, part: str = "", launcher: Part = "") -> list[str]:
    """The verbs in software would hide some of the kernel's answers."""
    probe = BUILD / "tests/bin/kernel_probe"
    lines = kernel.run(launcher, probe, address, part, MANA_SOFT_VERBS=0).stdout.splitlines()
    assert lines
    return lines


def differences(linux: list[str], model: list[str]) -> str:
    return "\n".join(difflib.unified_diff(linux, model, "Linux", "model", n=0, lineterm=""))

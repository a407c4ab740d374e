# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""mana-sim's profile linux-7.3, held to the kernel that it models."""

import difflib

import pytest

from harness.build import BUILD

pytestmark = pytest.mark.full

PROBE = BUILD / "tests/bin/kernel_probe"


def test_the_model_answers_as_linux_does(guest, boot, network, fabric):
    if not guest.run("uname -r").stdout.startswith("7.3."):
        [guest] = boot(kernel="7.3")
    # The verbs in software would hide some of the kernel's answers.
    linux = guest.run(PROBE, guest.address, MANA_SOFT_VERBS=0).stdout.splitlines()
    address = network.add_ethernet(guest.address)
    with fabric("linux-7.3") as simulated:
        model = simulated.run(PROBE, address, MANA_SOFT_VERBS=0).stdout.splitlines()
    differences = "\n".join(difflib.unified_diff(linux, model, "Linux", "model", n=0, lineterm=""))
    assert linux and not differences, differences

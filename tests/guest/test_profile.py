# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""mana-sim's profile linux-7.3, held to the kernel that it models."""

import pytest

from harness.probe import ask, differences

pytestmark = pytest.mark.full


def test_the_model_answers_as_linux_does(guest, boot, network, fabric):
    if not guest.run("uname -r").stdout.startswith("7.3."):
        [guest] = boot(kernel="7.3")
    linux = ask(guest, guest.address)
    address = network.add_ethernet(guest.address)
    with fabric("linux-7.3") as simulated:
        model = ask(simulated, address)
    found = differences(linux, model)
    assert not found, found

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""libmana against Linux's software RoCE device, rxe, which is on the guest's second port."""

import pytest

from harness.rxe import BESIDE, RXE_ADDRESS, rxe_in

pytestmark = pytest.mark.full


def test_every_opcode_in_both_roles(guest):
    with rxe_in(guest):
        guest.run("rxe_test --gtest_brief=1").says(r"^\[  PASSED  \] 32 tests")

        # Each kernel's connection manager talks to the other's, ours through QP 1.
        for near, far, address in ("", BESIDE, guest.address), (BESIDE, "", RXE_ADDRESS):
            server = guest.start(near, "rping -s -V -C 10 -a", address)
            server.until(
                lambda at=near: "LISTEN" in guest.run(at, "rdma resource show cm_id").stdout
            )
            guest.run(far, "rping -c -v -V -C 10 -a", address).says("rdma-ping-9")
            server.finish()


def test_two_percent_loss(boot):
    [guest] = boot(device_options=("--loss=2%",))
    with rxe_in(guest):
        suite = guest.run("rxe_test --gtest_brief=1 --gtest_filter=-*Failures*")
        suite.says(r"^\[  PASSED  \] 27 tests")
    # Each side has noticed a gap in what the other sent.
    assert guest.counter("requester_oos_nak") > 0
    assert guest.counter("responder_oos") > 0

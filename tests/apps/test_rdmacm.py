# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""librdmacm's example programs, but for rping."""

import filecmp
import os
from pathlib import Path

import pytest

from harness.fabric import SOFT_UD
from harness.marks import full

SUCCESS = ["^return status 0$"]


@pytest.fixture
def example(pair):
    """Runs a program whose server takes its address with -b, and whose client with -s."""

    def run_both(program, arguments, *fabric, **keywords):
        ends = [f"{program} {flag} 127.0.0.1 {arguments}" for flag in ("-b", "-s")]
        pair(*ends, *fabric, listens="cm", **keywords)

    return run_both


def ucmatose(example, flag, *fabric, **keywords):
    arguments, counters = f"-c 16 -C 100 {flag}", {"rx_send_requests": 3200}
    example("ucmatose", arguments, *fabric, expect=SUCCESS, counters=counters, **keywords)


@pytest.mark.parametrize("flag", ["", "-m"], ids=["plain", "migrating"])
def test_ucmatose(example, profile, flag):
    ucmatose(example, flag, profile)


@pytest.mark.full
def test_ucmatose_on_microsoft(example):
    ucmatose(example, "", providers=("microsoft", "microsoft"))


def test_rdma_client(pair, profile):
    ends = "rdma_server -s 127.0.0.1", "rdma_client -s 127.0.0.1"
    expect = ["^rdma_client: end 0$"]
    pair(*ends, profile, listens="cm", expect=expect, counters={"rx_send_requests": 2})


@pytest.mark.parametrize("flag", ["", full("-T b")], ids=["polling", "blocking"])
@pytest.mark.parametrize("program", ["rstream", "riostream"])
def test_rsockets(example, profile, program, flag):
    # With -T v, both ends check every byte.
    arguments, expect = f"-T v -S 4096 -I 10 -C 100 {flag}", ["^custom +4k +100 +10 "]
    example(program, arguments, profile, expect=expect, counters={"rx_bytes": 8_192_000})


def test_rcopy(pair, profile, scratch):
    counters = {"rx_bytes": Path("original").write_bytes(os.urandom(8_000_001))}
    client = f"rcopy original 127.0.0.1:{scratch}/copy"
    pair("rcopy", client, profile, listens="cm", server_stays=True, counters=counters)
    assert filecmp.cmp("original", "copy", shallow=False)


def test_cmtime(example, profile):
    # It only connects, and sends no data.
    expect, counters = ["^connect +: +[0-9.]+ "], {"rx_packets": 0}
    example("cmtime", "-c 500", profile, server_stays=True, expect=expect, counters=counters)


def test_udaddy(example):
    example("udaddy", "-C 10", "proposed", expect=SUCCESS, counters={"rx_packets": 20})


def test_udaddy_on_soft_ud(example):
    example("udaddy", "-C 10", "legacy", expect=SUCCESS, counters=SOFT_UD)

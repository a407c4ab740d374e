# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qperf's RC tests, but for the atomics. Each lasts a second, and is ended by a signal."""

import pytest

from harness.marks import full

QUICK = ["bi_bw", "rdma_read_bw", "rdma_write_poll_lat"]
FURTHER = [full(test) for test in ("bw", "lat", "rdma_write_bw", "rdma_read_lat", "rdma_write_lat")]


def measure(pair, profile, arguments):
    client = f"qperf 127.0.0.1 -cm1 -t 1 {arguments} quit"
    pair("qperf", client, profile, expect=["^ +(bw|latency) += +[0-9.]*[1-9]"])


@pytest.mark.parametrize("test", QUICK + FURTHER)
def test_events(pair, profile, test):
    measure(pair, profile, f"rc_{test}")


@pytest.mark.full
@pytest.mark.parametrize("test", QUICK + FURTHER)
def test_polling(pair, profile, test):
    measure(pair, profile, f"-cp1 rc_{test}")

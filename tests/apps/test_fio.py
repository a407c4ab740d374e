# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""fio's rdma engine."""

import json
from pathlib import Path

import pytest

from harness.marks import full

JOB = "fio --name=job --ioengine=rdma --port=8998 --bs=256k --size=16m"


@pytest.mark.parametrize("verb", ["write", full("read"), "send"])
def test_verb(pair, profile, verb):
    # fio's sends have no flow control and no RNR retries, so the server is deep enough to post a
    # receive for each of the job's 64 blocks at once.
    server = f"{JOB} --iodepth=64 --rw=read"
    client = f"{JOB} --iodepth=16 --rw=write --hostname=127.0.0.1 --verb={verb}"
    client += " --output-format=json --output=report"
    counters = {f"rx_{verb}_requests": 64, "rx_bytes": 16 << 20}
    pair(server, client, profile, listens="cm", counters=counters)
    # The engine's notes come before the JSON.
    _, brace, rest = Path("report").read_text().partition("{")
    [job] = json.loads(brace + rest)["jobs"]
    assert job["error"] == 0 and job["write"]["io_bytes"] == 16 << 20

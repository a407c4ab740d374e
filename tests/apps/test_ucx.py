# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Three releases of UCX, each of which asks the provider for something else."""

import shutil
from pathlib import Path

import pytest

from harness.build import BUILD
from harness.conda import conda_prefix
from harness.fabric import DEVICE, qps
from harness.marks import full
from harness.processes import missing, need, words

# Two ends on one host would otherwise not use the adapter.
WITHOUT_SHARED_MEMORY = "env UCX_TLS=^sm"

# Debian 12's is 1.13.
RELEASES = ["system", "1.18", "1.22"]
PROFILES = ["legacy", "proposed"]


def everywhere(test):
    """Runs the test for each release and profile. All but the first of these are `full`."""
    first, *rest = [(release, profile) for release in RELEASES for profile in PROFILES]
    cases = [first, *(full(*case) for case in rest)]
    return pytest.mark.parametrize("release, profile", cases)(test)


def program(release, name):
    if release != "system":
        return conda_prefix(f"ucx-{release}") / "bin" / name
    need(name)
    return Path(shutil.which(name))


@everywhere
def test_info(fabric, release, profile):
    with fabric(profile) as simulated:
        info = simulated.run(program(release, "ucx_info"), "-d", provider="chosen")
        for transport in "rc_verbs", "ud_verbs":
            info.says(
                rf"Transport: {transport}\n# +Device: {DEVICE}:1\n(#.+\n|#\n){{,4}}# +capabilities"
            )
        # 1.18 also offers each device to its component for NVIDIA's DPUs, which cannot open it.
        info.never_says("ERROR|WARN|failed(?! to open memory domain)|mana-sim:")
        simulated.until_unused()


# Only RC has READ and WRITE, and UCX fetches a tagged message of this size by READ.
@pytest.mark.parametrize(
    "test, counter",
    [
        ("tag_bw", "rx_read_requests"),
        full("ucp_put_bw", "rx_write_requests"),
        full("ucp_get", "rx_read_requests"),
    ],
    ids=["tag", "put", "get"],
)
@everywhere
def test_perftest(vm, address, release, profile, test, counter):
    server = words(WITHOUT_SHARED_MEMORY, program(release, "ucx_perftest"))
    client = words(server, address, "-t", test, "-s 1048576 -n 20 -w 1")
    keywords = {"expect": ["^Final: +20 "], "counters": {counter: 20, "rx_bytes": 20 << 20}}
    with vm(profile) as simulated:
        calling = simulated.pair(server, client, providers=("chosen", "chosen"), **keywords)
    calling.never_says("ERROR|WARN|mana-sim:")


@pytest.mark.full
@pytest.mark.parametrize(
    "release, profile", [("system", "legacy"), ("1.18", "proposed"), ("1.22", "legacy")]
)
def test_a_thousand_closed_endpoints_leave_no_qp(vm, address, release, profile):
    endpoints = BUILD / "tests/bin/ucx_endpoints"
    if not endpoints.exists():
        missing("ucx_endpoints is not built, which takes UCX's headers")
    libraries = (
        {} if release == "system" else {"LD_LIBRARY_PATH": conda_prefix(f"ucx-{release}") / "lib"}
    )
    with vm(profile) as simulated:
        job = simulated.start(endpoints, address, 500, provider="chosen", **libraries)
        assert release in ("system", job.until_it_says(r"^UCX (\d+\.\d+)\S* closed 500 ")[1])
        job.until(lambda: not [qp for qp in qps() if qp["type"] == "RC"])
        simulated.counted(rx_send_requests=500)
        job.finish().never_says("ERROR|WARN|mana-sim:")
        simulated.until_unused()


@pytest.mark.parametrize("version", ["ipv4", full("ipv6")])
def test_ud(pair, monkeypatch, version):
    monkeypatch.setenv("UCX_TLS", "ud_verbs")
    if version == "ipv6":
        monkeypatch.setenv("UCX_IB_GID_INDEX", "1")
    client = "ucx_perftest 127.0.0.1 -t tag_bw -s 65536 -n 20 -w 1"
    counters = {"rx_bytes": 20 * 65536}
    pair("ucx_perftest", client, "proposed", expect=["^Final: +20 "], counters=counters)

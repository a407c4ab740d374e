# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Debian's unmodified programs, with the server on one kernel and the client on another."""

import pytest

from harness.check import named
from harness.processes import sh, words

pytestmark = pytest.mark.full

# A row of perftest's results. It prints "inf" if it fails to calibrate its clock.
RESULT = r"^ *\d+ +200 +([0-9.]+|inf) "
PROVIDERS = pytest.mark.parametrize(
    "providers", [("ours", "ours"), ("system", "system"), ("ours", "system")], ids="-".join
)


@pytest.fixture
def pair(guests):
    """Runs a server on the first guest and its client on the second, and returns the client."""
    near, far = guests

    def run_pair(server, client=None, listens="tcp", providers=("ours", "ours")):
        serving = near.start(server, provider=providers[0])
        serving.until(lambda: near.is_listening(listens))
        calling = far.run(client or f"{server} {near.address}", provider=providers[1])
        serving.finish()
        return calling

    return run_pair


@pytest.mark.parametrize("provider", ["ours", "system"])
def test_the_chosen_provider_is_loaded(guest, provider):
    # mana-check counts another provider as a problem.
    status = 0 if provider == "ours" else 1
    report = guest.run("mana-check --report-only", provider=provider, status=status)
    report.says(r"\(libmana\)$" if provider == "ours" else r"/usr/lib/.* \(not libmana\)$")


@PROVIDERS
@pytest.mark.parametrize("program", ["send_lat", "write_bw", "read_bw"])
def test_perftest(pair, program, providers):
    pair(f"ib_{program} -d mana_0 -F -n 200", providers=providers).says(RESULT)


def test_perftest_through_rdma_cm(pair):
    pair("ib_send_bw -d mana_0 -F -n 200 -R", listens="cm").says(RESULT)


@PROVIDERS
def test_rping(pair, guest, providers):
    options = f"-V -C 20 -S 4096 -a {guest.address}"
    before = guest.counter("rx_send_requests")
    pair(f"rping -s {options}", f"rping -c {options}", "cm", providers)
    assert guest.counter("rx_send_requests") >= before + 40


@pytest.mark.parametrize("kind", ["rc", "uc", "srq", "ud"])
def test_pingpong(pair, kind):
    pair(f"ibv_{kind}_pingpong -d mana_0 -g 1 -c -e -n 200").says("^200 iters in")


def test_mana_check(pair, guests):
    near, far = guests
    check = "mana-check --timeout 60 --json --peer"
    result = pair(f"{check} {far.address} --listen", f"{check} {near.address}").json()
    assert result["route"]["destination"] == near.address
    assert {"send", "write", "read", "uc", "remote-error"} <= set(named(result, "passed"))


def test_ucx_with_default_settings(pair, guest):
    """UCX could also use TCP, so the adapter's counter has to show the data."""
    before = guest.counter("rx_bytes")
    # Unless its input is a terminal, Debian 13's build takes itself for one rank of an MPI job.
    server = sh('exec ucx_perftest "$@" </dev/ptmx')
    client = words(server, guest.address, "-t tag_bw -s 65536 -n 200 -w 1")
    pair(server, client).says("^Final: +200 ")
    assert guest.counter("rx_bytes") >= before + 200 * 65536

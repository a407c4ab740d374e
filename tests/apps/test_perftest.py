# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""perftest's bandwidth and latency programs."""

import pytest

from harness.fabric import DEVICE, SOFT_UD
from harness.marks import full

# A row of results: the message size, the iterations, and a time or a rate. On a busy machine
# perftest can fail to calibrate its clock, and then prints "inf".
RESULT = r"^ *\d+ +\d+ +([0-9.]+|inf) "

# perftest uses inline data and ibv_wr_* only on parts that it knows, such as this one.
KNOWN_PART = "--part-id 4119"

BANDWIDTHS = ["send_bw", "write_bw", "read_bw"]
BASICS = [*BANDWIDTHS, "send_lat", "write_lat", "read_lat"]
ONE_HALF = ["send_bw", "write_lat", "read_bw"]
OTHER_HALF = ["send_lat", "write_bw", "read_lat"]


def case(*values, is_quick):
    return pytest.param(*values) if is_quick else full(*values)


def each(programs, quick=()):
    """Runs the test for each program. Those that `quick` does not name are `full`."""
    cases = [case(program, is_quick=program in quick) for program in programs]
    return pytest.mark.parametrize("program", cases)


def in_both_formats(programs, legacy, extended):
    """Runs the test for each program in each WQE format. The lists name what is not `full`."""
    cases = [
        case(profile, program, is_quick=program in quick)
        for profile, quick in (("legacy", legacy), ("extended", extended))
        for program in programs
    ]
    return pytest.mark.parametrize("profile, program", cases)


@pytest.fixture
def perftest(pair):
    def run_both(program, arguments, *fabric, expect=(), **keywords):
        command = f"ib_{program} {arguments} -d {DEVICE} -F"
        expect = [RESULT, *expect]
        pair(command, f"{command} 127.0.0.1", *fabric, spins=True, expect=expect, **keywords)

    return run_both


@in_both_formats(BASICS, legacy=BASICS, extended=OTHER_HALF)
def test_plain(perftest, profile, program):
    perftest(program, "-n 1000", profile)


@in_both_formats(BASICS, legacy=["send_bw"], extended=["read_lat"])
def test_cm(perftest, profile, program):
    perftest(program, "-n 1000 -R", profile, listens="cm")


@each(BANDWIDTHS)
def test_all_sizes(perftest, profile, program):
    perftest(program, "-a -n 100", profile)


@each(BANDWIDTHS)
def test_both_ways(perftest, profile, program):
    perftest(program, "-b -q 4", profile)


@in_both_formats(BANDWIDTHS, legacy=["send_bw"], extended=["read_bw"])
def test_both_ways_briefly(perftest, profile, program):
    perftest(program, "-b -q 4 -n 200", profile)


@in_both_formats(["send_lat", "read_lat", "send_bw"], legacy=["send_bw"], extended=["read_lat"])
def test_events(perftest, profile, program):
    perftest(program, "-e", profile)


def test_lists(perftest, profile):
    perftest("write_bw", "-s 8 -l 16 -n 16000", profile, counters={"rx_write_requests": 16000})


@pytest.mark.full
def test_many_qps(perftest, profile):
    perftest("write_bw", "-s 64 -q 64 -D 4", profile)


def test_deep_reads(perftest, profile):
    perftest("read_bw", "-s 64 -t 512", profile, counters={"rx_read_requests": 1000})


@pytest.mark.parametrize("posting", ["builders", "post_send"])
def test_inline(perftest, profile, posting):
    flag, builders = ("", "ON") if posting == "builders" else ("--use_old_post_send", "OFF")
    expect = ["Max inline data *: 64", f"ibv_wr. API *: {builders}"]
    perftest("send_lat", f"-I 64 -s 32 {flag}", profile, KNOWN_PART, expect=expect)


@each(BASICS)
def test_builders(perftest, profile, program):
    perftest(program, "-n 1000", profile, KNOWN_PART, expect=["ibv_wr. API *: ON"])


@in_both_formats(BASICS, legacy=["write_lat", "read_bw"], extended=["send_bw", "read_lat"])
def test_lossy(perftest, profile, program):
    # -u 10 makes a lost last packet cost 4 ms instead of 67.
    faults, counters = "--loss 2% --reorder 2%", {"responder_dup_request": 1}
    perftest(program, "-n 300 -s 4096 -u 10", profile, faults, counters=counters)


@each(BASICS, quick=["send_bw", "read_bw"])
def test_oldest(perftest, program):
    perftest(program, "-n 1000", "oldest")


@each(BASICS, quick=["send_lat", "read_bw"])
def test_legacy_serves_extended(perftest, program):
    perftest(program, "-n 1000", "extended", providers=("legacy", "extended"))


@each(BASICS, quick=["write_lat"])
def test_extended_serves_legacy(perftest, program):
    perftest(program, "-n 1000", "extended", providers=("extended", "legacy"))


@each(BASICS, quick=ONE_HALF)
def test_microsoft_on_legacy(perftest, program):
    perftest(program, "-n 1000", "legacy", providers=("microsoft", "microsoft"))


@each(BASICS, quick=["send_bw"])
def test_microsoft_on_extended(perftest, program):
    perftest(program, "-n 1000", "extended", providers=("microsoft", "microsoft"))


@each(BASICS, quick=["send_bw", "read_bw"])
def test_microsoft_serves_ours(perftest, program):
    perftest(program, "-n 1000", providers=("microsoft", "legacy"))


@each(BASICS, quick=["write_lat"])
def test_ours_serves_microsoft(perftest, program):
    perftest(program, "-n 1000", providers=("legacy", "microsoft"))


# perftest never ends if a message finds no receive, so UC and UD send no more than it posts first.
@each(["send_bw", "write_bw", "send_lat", "write_lat"], quick=["send_bw", "write_lat"])
def test_uc(perftest, program):
    perftest(program, "-c UC -n 500", "extended", expect=["Connection type *: UC"])


@each(["send_bw", "send_lat"], quick=["send_bw"])
def test_ud(perftest, program):
    perftest(program, "-c UD -n 500", "proposed", expect=["Connection type *: UD"])


@each(["send_bw", "send_lat"])
def test_soft_ud(perftest, program):
    perftest(program, "-c UD -n 500", "legacy", expect=["Connection type *: UD"], counters=SOFT_UD)


@pytest.mark.full
@pytest.mark.parametrize("profile", ["legacy", "proposed"])
@pytest.mark.parametrize(
    "program, options",
    [("send_bw", ""), ("send_bw", "-q 4 -R"), ("send_lat", "")],
    ids=["send_bw", "four_qps", "send_lat"],
)
def test_srq(perftest, profile, program, options):
    keywords = {"expect": ["Using SRQ *: ON"], "counters": {"rx_send_requests": 1000}}
    listens = "cm" if "-R" in options else "tcp"
    perftest(program, f"--use-srq -n 1000 {options}", profile, listens=listens, **keywords)

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The self-test between two processes, over loopback."""

import re

import pytest

from harness.build import CHECK, SIM
from harness.check import PATIENT_CHECK, all_checks, named, problems, report
from harness.fabric import nothing_is_left, on_microsoft
from harness.processes import eventually, run, sh, start, words

pytestmark = pytest.mark.usefixtures("network")

CALLER = words(PATIENT_CHECK, "--peer 127.0.0.1")
HASTY_CHECK = words(CHECK, "--timeout 3")
# The rule for local addresses comes first unless it is moved.
FIREWALL = """ip rule add priority 2 table local && ip rule delete priority 0 &&
    ip rule add priority 1 ipproto udp dport 61440-62463 blackhole"""


def listen_for(peer, options="", check=PATIENT_CHECK):
    """Returns the listener's job and its TCP port."""
    check = words(check, "--json --listen --tcp-port 0 --peer", peer)
    listener = start(SIM, "run --strict", options, "--", check)
    return listener, int(listener.until_it_says(r"^Waiting for .* port (\d+)\n")[1])


def report_of(listener, status):
    result = listener.finish(status).json()
    # Of two runs that end together, neither waits for the daemon.
    eventually(nothing_is_left)
    return result


def test_every_check_passes_on_both_sides():
    listener, port = listen_for("127.0.0.1", "--profile proposed")
    result = report(SIM, "run --strict --", CALLER, "--tcp-port", port)
    assert result["route"]["destination"] == "127.0.0.1"
    assert named(result, "passed") == named(report_of(listener, 0), "passed") == all_checks()


def test_the_two_sides_use_what_both_have():
    caller = words(on_microsoft(), CALLER, "--only read --only read-length --only large-cq")
    listener, port = listen_for("127.0.0.1")
    report(caller, "--tcp-port", port, status=1)
    result = report_of(listener, 1)
    assert named(result, "passed") == ["read"] and named(result, "skipped") == ["large-cq"]
    assert result["checks"][1]["detail"].startswith("on the peer: byte_len")


def test_a_firewall_in_the_way_of_ud_over_udp_is_named():
    run(sh(FIREWALL))
    listener, port = listen_for("127.0.0.1", check=HASTY_CHECK)
    caller = words(HASTY_CHECK, "--peer 127.0.0.1 --only ud-reply --tcp-port", port)
    [check] = report(SIM, "run --strict --", caller, status=1)["checks"]
    assert named(report_of(listener, 1), "failed") == ["ud-reply"]
    found = re.search(
        r"^on the peer: .* UDP port (\d+) of 127.0.0.1\. .* firewall", check["detail"]
    )
    assert found and 61440 <= int(found[1]) <= 62463
    assert check["detail"].endswith("must allow UDP ports 61440 to 62463")


def test_the_two_kinds_of_ud_do_not_mix():
    listener, port = listen_for("127.0.0.1", "--profile proposed")
    other_fabric = words(SIM, "run --private --")
    result = report(other_fabric, CALLER, "--only ud-send --tcp-port", port)
    assert named(result, "skipped") == named(report_of(listener, 0), "skipped") == ["ud-send"]
    assert "do not mix" in result["checks"][0]["detail"]


def test_a_host_that_was_not_named_is_turned_away():
    listener, port = listen_for("127.0.0.2")
    result = report(SIM, "run --", CALLER, "--tcp-port", port, status=1)
    assert result["checks"] == [] and problems(result) == ["no-peer"]
    listener.until_it_says("^Turned away 127.0.0.1,")
    listener.process.terminate()
    listener.finish(143)


def test_a_caller_that_is_something_else_is_refused():
    for size in 3, 512:
        listener, port = listen_for("127.0.0.1")
        caller = 'exec 3<>"/dev/tcp/127.0.0.1/$1" && head -c 512 <&3 >hello && printf "%$2s" >&3'
        run("bash -c", [caller], "caller", port, size)
        result = report_of(listener, 1)
        assert result["checks"] == []
        assert re.search("hung up|not mana-check", result["problems"][-1]["description"])


def test_a_peer_that_is_not_there():
    problem = report(SIM, "run --", CALLER, status=1)["problems"][-1]
    assert problem["name"] == "no-peer" and "Connection refused" in problem["description"]
    problem = report(SIM, "run --", CALLER, "--gid-index 1", status=1)["problems"][0]
    assert problem["name"] == "no-gid" and "reached from 127.0.0.1" in problem["description"]

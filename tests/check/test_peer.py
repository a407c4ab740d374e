# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The self-test between two processes, over loopback."""

import re
import socket

from harness.build import SIM
from harness.check import PATIENT_CHECK, all_checks, named, problems, report
from harness.fabric import nothing_is_left, on_microsoft
from harness.processes import PATIENCE_SECONDS, eventually, start, words

CALLER = words(PATIENT_CHECK, "--peer 127.0.0.1")


def listen_for(peer, options=""):
    """Returns the listener's job and its TCP port."""
    check = words(PATIENT_CHECK, "--json --listen --tcp-port 0 --peer", peer)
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
        with socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as connection:
            connection.makefile("rb").read(512)
            connection.sendall(b" " * size)
        result = report_of(listener, 1)
        assert result["checks"] == []
        assert re.search("hung up|not mana-check", result["problems"][-1]["description"])


def test_a_peer_that_is_not_there(network):
    problem = report(SIM, "run --", CALLER, status=1)["problems"][-1]
    assert problem["name"] == "no-peer" and "Connection refused" in problem["description"]
    problem = report(SIM, "run --", CALLER, "--gid-index 1", status=1)["problems"][0]
    assert problem["name"] == "no-gid" and "reached from 127.0.0.1" in problem["description"]

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Causing faults, and seeing what happened."""

from pathlib import Path

from harness.build import ACTOR, SIM
from harness.fabric import DEVICE, qps, status
from harness.processes import need, run, sh, start_paused


def test_a_violation_is_loud_and_fails_a_strict_run():
    actor = run(SIM, "run --", ACTOR, "bad-doorbell")
    actor.says(r"^mana-sim: PROTOCOL VIOLATION: pid \d+: .*doorbell")
    run(SIM, "run --strict --", ACTOR, "bad-doorbell", status=123)
    run(SIM, "run --strict --", ACTOR, "short-doorbell", status=123).says("a store of 4 bytes")
    run(SIM, "run --strict --", ACTOR, "write").never_says("mana-sim")


def test_reports_go_to_the_run_of_their_program():
    bystander = start_paused(SIM, "run --strict --trace --", sh("echo waiting; cat"))
    run(SIM, "run --", ACTOR, "write bad-doorbell")
    assert status()["violations"] == 1
    bystander.finish().never_says("mana-sim")


def test_an_error_completion_is_explained():
    actor = run(SIM, "run --strict --", ACTOR, "bad-key")
    actor.says("^bad-key: remote access error", r"^mana-sim: pid \d+: .*QP.*key 0x[0-9a-f]+")


def test_a_refusal_is_explained():
    run(SIM, "run --memlock 512K --trace --", ACTOR, "register").says(
        ": command reg_mr failed .*lock"
    )
    actor = run(SIM, "run --", ACTOR, "empty-cq", VERBS_LOG_LEVEL=1, VERBS_LOG_FILE="/dev/stderr")
    actor.says(rf"^{DEVICE}: this CQ can have 1 to \d+ entries, not 0")


def test_the_trace_shows_commands_doorbells_wqes_and_cqes():
    run(SIM, "run --trace --", ACTOR, "write").says(
        ": command create_qp.* driver_request=[0-9a-f]+",
        ": doorbell sq=0x[0-9a-f]+ head=",
        ": wqe qp=.* WRITE psn=0x0 .*length=3000",
        ": cqe cq=.* PSN_PROGRESS psn=0x2",
    )


def test_status_shows_processes_qps_and_counters():
    actor = start_paused(SIM, "run --", ACTOR, "pid qp write pause")
    assert status()["processes"] == [{"pid": int(actor.value("pid")), "name": "sim_actor"}]
    [qp] = [qp for qp in qps() if qp["number"] == int(actor.value("qp"))]
    assert (qp["state"], qp["expected_psn"], qp["received_bytes"]) == ("RTS", 3, 3000)
    assert status()["counters"]["rx_write_requests"] == 1
    run(SIM, "status").says(
        "RC QP 0x[0-9a-f]{6} RTS -> 0x[0-9a-f]{6}, PSN next 0x000003 acked 0x000002",
        "^counter rx_bytes 3000$",
    )
    actor.finish()


def test_a_port_goes_down_and_comes_back():
    actor = start_paused(SIM, "run --strict --", ACTOR, "pause async async write")
    run(SIM, "inject port-down")
    assert not status()["ports"][0]["active"]
    run(SIM, "inject port-up --port 9", status=1).says("no port 9")
    run(SIM, "inject port-up --port 1")
    actor.finish().says("^async: port error", "^async: port active", "^write: ok")


def test_a_qp_can_be_made_to_fail():
    actor = start_paused(SIM, "run --strict --", ACTOR, "qp pause async")
    run(SIM, "inject qp-fatal --qp 0x999999", status=1).says("no QP 10066329")
    run(SIM, "inject qp-fatal --qp", actor.value("qp"))
    assert [qp["state"] for qp in qps()] == ["RTS", "ERR"]
    actor.finish().says("^async: local work queue catastrophic error")
    actor.says(r"^mana-sim: pid \d+: QP 0x[0-9a-f]+ failed: ")


def test_the_device_can_be_removed():
    actor = start_paused(SIM, "run --strict --", ACTOR, "pause async alloc-pd abandon")
    run(SIM, "inject remove-device")
    run(SIM, "inject port-down", status=1).says("the device was removed")
    run(SIM, f"run -- test -e /sys/class/infiniband/{DEVICE}", status=1)
    actor.finish().says("^async: local catastrophic error", "^alloc-pd: EIO")


def test_lost_packets_are_sent_again():
    faults = "--loss 20% --reorder 20% --delay 100us --seed 3"
    actor = start_paused(SIM, "run --strict", faults, "--", ACTOR, 6 * ["write"], "pause")
    assert sum(qp["retransmissions"] for qp in qps()) > 0
    assert status()["faults"] == {"loss": 0.2, "reorder": 0.2, "delay_ns": 100_000, "seed": 3}
    run(SIM, "status").says("^faults: loss 20%, reordering 20%, delay 100 us, seed 3$")
    actor.finish().never_says("write: failed")
    run(SIM, "run --strict --loss 1 --", ACTOR, "write").says("^write: failed")


def test_tshark_reads_a_capture():
    need("tshark")
    run(SIM, "run --pcap='-a b.pcap' --", ACTOR, "write read bad-key")
    fields = "-e infiniband.bth.opcode -e infiniband.bth.psn -e _ws.malformed"
    packets = run("tshark -r './-a b.pcap' -n -T fields -E separator=,", fields).stdout.splitlines()
    write = ["6,0,", "7,1,", "8,2,", "17,2,"]  # first, middle, last, and the ACK of the last
    read = ["12,3,", "13,3,", "14,4,", "15,5,"]  # the request, and three responses
    refused = ["6,6,", "7,7,", "8,8,", "17,6,"]  # the NAK names the first
    assert packets == write + read + refused


def test_a_capture_that_cannot_be_written_is_an_error():
    run(SIM, "run --pcap absent/capture -- touch ran", status=125).says(
        "cannot create absent/capture"
    )
    run(SIM, "run --pcap /dev/full -- touch ran", status=125).says("No space left")
    assert not Path("ran").exists()

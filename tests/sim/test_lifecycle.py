# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""How the daemon and its programs start and end."""

import os
from pathlib import Path
from signal import SIGKILL, SIGSTOP, SIGTERM

import psutil

from harness.build import ACTOR, SIM
from harness.fabric import nothing_is_left, qps, status
from harness.processes import eventually, has_ended, has_slept, need, run, sh, start, start_paused


def test_the_daemon_ends_with_the_last_run():
    actor = start_paused(SIM, "run --", ACTOR, "pause write")
    daemon = status()["daemon_pid"]
    run(SIM, "run --", ACTOR, "write")
    assert status()["daemon_pid"] == daemon and len(status()["contexts"]) == 1
    actor.finish().says("^write: ok")
    eventually(lambda: has_ended(daemon))


def test_runs_that_start_and_end_at_once_all_succeed():
    loop = 'for _ in 1 2 3 4; do "$1" run --strict -- test -c /dev/infiniband/uverbs0 || exit; done'
    for job in [start(sh(loop), SIM) for _ in range(6)]:
        job.finish()
    eventually(nothing_is_left)


def test_a_child_that_outlives_the_command_keeps_the_device():
    os.mkfifo("go")
    parent = run(SIM, "run --", sh('(cat go; "$1" write) &'), ACTOR)
    run(sh("echo >go"))
    eventually(lambda: parent.find("^write: ok"))
    eventually(nothing_is_left)


def test_the_daemon_keeps_no_pipe_of_its_starter():
    """The first run starts the daemon, the second keeps it, and the first's pipe must still end."""
    pipeline = """ "$1" run -- sh -c 'touch started; cat' 2>&1 7>&1 | cat"""
    first = start("bash -o pipefail -c", [pipeline], "bash", SIM)
    first.until(Path("started").exists)
    second = start_paused(SIM, "run --", ACTOR, "pause")
    first.finish()
    second.finish()


def test_a_killed_programs_resources_are_freed():
    survivor = start_paused(SIM, "run --", ACTOR, "pause write")
    victim = start_paused(SIM, "run --", ACTOR, "pid pause")
    assert len(qps()) == 4
    os.kill(int(victim.value("pid")), SIGKILL)
    victim.finish(137)
    assert len(qps()) == 2 and len(status()["processes"]) == 1
    survivor.finish().says("^write: ok")


def test_a_program_may_exit_with_a_doorbell_and_a_command_on_their_way():
    """The daemon is stopped meanwhile, so it learns of the exit before it reads the doorbell."""
    actor = start_paused(SIM, "run --strict --", ACTOR, "pid pause start-command post abandon")
    daemon = psutil.Process(status()["daemon_pid"])
    daemon.suspend()
    eventually(lambda: daemon.status() == psutil.STATUS_STOPPED)
    actor.send("\n")
    pid = int(actor.value("pid"))
    eventually(lambda: not psutil.pid_exists(pid))  # a zombie may still have a thread
    daemon.resume()
    actor.finish().says("^post: ok").never_says("VIOLATION")


def test_signals_to_run_reach_the_command():
    script = 'trap "exit 9" TERM; echo waiting; while :; do sleep 0.01; done'
    shell = start_paused(SIM, "run --", sh(script))
    shell.process.terminate()
    shell.finish(9)

    actor = start_paused(SIM, "run --", ACTOR, "pid pause")
    actor.process.kill()
    eventually(lambda: has_ended(int(actor.value("pid"))))
    actor.finish(137)
    eventually(nothing_is_left)


def test_a_killed_daemon_hangs_nobody():
    acts = "pause sleep-on-channel alloc-pd post abandon"
    actor = start_paused(SIM, "run --strict --", ACTOR, acts)
    daemon = status()["daemon_pid"]
    actor.send("\n")
    os.kill(daemon, SIGKILL)
    actor.finish(123).says("^sleep-on-channel: EIO", "^alloc-pd: EIO", "^post: ok")
    actor.says("the daemon has ended")


def test_what_a_crash_left_is_cleared_by_the_next_run_or_stop():
    def crash():
        actor = start_paused(SIM, "run --", ACTOR, "pause")
        daemon = status()["daemon_pid"]
        os.kill(daemon, SIGSTOP)
        actor.process.kill()
        os.kill(daemon, SIGKILL)
        actor.finish(137)
        eventually(lambda: has_ended(daemon))

    for command in "run -- true", "stop":
        crash()
        assert not nothing_is_left()
        run(SIM, command)
        assert nothing_is_left()


def test_stop_and_sigterm_take_the_device_away():
    actor = start_paused(SIM, "run --", ACTOR, "pause alloc-pd abandon")
    run(SIM, "stop")
    assert nothing_is_left()
    actor.finish().says("^alloc-pd: EIO")

    actor = start_paused(SIM, "run --", ACTOR, "pause abandon")
    os.kill(status()["daemon_pid"], SIGTERM)
    eventually(nothing_is_left)
    actor.finish()


def test_a_request_that_finds_no_listener_is_rejected_in_the_end(network):
    need("ucmatose")
    actor = start_paused(SIM, "run --", ACTOR, "pause")
    client = run(SIM, "run -- ucmatose -s 127.0.0.1", status=None)
    client.says("RDMA_CM_EVENT_REJECTED, error: 8")
    daemon = status()["daemon_pid"]
    eventually(lambda: has_slept(daemon))
    actor.finish()


def test_an_idle_fabric_uses_no_processor():
    actor = start_paused(SIM, "run --", ACTOR, "write pause")
    daemon = status()["daemon_pid"]
    eventually(lambda: has_slept(daemon))
    eventually(lambda: has_slept(actor.pid))
    actor.finish()

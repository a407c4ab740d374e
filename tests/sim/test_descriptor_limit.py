# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Too low a `ulimit -n` gives a clear error, wherever it strikes, and leaves nothing behind."""

import pytest

from harness.build import SIM
from harness.fabric import nothing_is_left
from harness.processes import eventually, need, run, sh, start, start_paused

# For the optimised build: UndefinedBehaviorSanitizer needs a pipe to check a virtual call, and
# reports a false error where it gets none.
pytestmark = pytest.mark.ctest(LABELS="apps")

OUT_OF_DESCRIPTORS = "^mana-sim: .*[Tt]oo many open files"


def limited_to(count):
    return [*sh('ulimit -n "$1" && shift && exec "$@"'), count]


def test_a_daemon_that_cannot_start_is_tried_once():
    job = run(limited_to(12), SIM, "run -- true", status=125)
    assert job.output == "mana-sim: cannot start the daemon: Too many open files\n"


def test_every_limit_either_works_or_is_named():
    need("ibv_devinfo")
    for count in range(5, 33):
        job = run(limited_to(count), SIM, "run -- ibv_devinfo", status=None)
        if job.status != 0:
            job.says(OUT_OF_DESCRIPTORS)
        eventually(nothing_is_left)
    job.finish(0).says("PORT_ACTIVE")


def test_a_full_daemon_tells_further_runs_why_and_serves_the_others():
    waiter = sh("echo waiting; cat")
    jobs = [start_paused(limited_to(24), SIM, "run --", waiter)]
    while jobs[-1].find("^waiting"):
        assert len(jobs) < 24
        jobs.append(start(SIM, "run --", waiter))
        jobs[-1].until_it_says("^waiting|^mana-sim")
    jobs.pop().finish(125).says(OUT_OF_DESCRIPTORS)
    for job in jobs:
        job.finish()
    eventually(nothing_is_left)

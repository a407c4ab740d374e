# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running programs, waiting for them, and ending what they leave behind.

A command is given in parts. A string is split into words as a shell would, but nothing in it is
expanded. A path, a number, and each element of a list are one word each.
"""

import ctypes
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import psutil
import pytest

Part = str | int | Path | list[Any]
Value = TypeVar("Value")

# This limit on each wait only guards against hangs, so it suits the busiest machine.
PATIENCE_SECONDS = 240

# The words before every command. The fixture `network` puts its namespace here.
launcher: list[str] = []
_jobs: list["Job"] = []


def words(*parts: Part) -> list[str]:
    result = []
    for part in parts:
        if isinstance(part, str):
            result += shlex.split(part)
        else:
            result += map(str, part if isinstance(part, list) else [part])
    return result


def sh(script: str) -> list[str]:
    """Returns the command for a shell script. The words after it become $1, $2 and so on."""
    return ["sh", "-c", script, "sh"]


def missing(reason: str) -> NoReturn:
    """Skips the test for want of something that CI must have."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def need(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            missing(f"{program} is not installed")


def eventually(condition: Callable[[], Value | None]) -> Value:
    """Waits until the condition returns something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


class Job:
    """A program that was started. Its output goes to files, so it never waits for a reader."""

    def __init__(self, command: list[str], env: dict[str, Any]) -> None:
        self.name = shlex.join([*(f"{name}={value}" for name, value in env.items()), *command])
        self._logs = Path(tempfile.mkdtemp(dir=os.environ["MANA_TEST_LOGS"]))
        with (self._logs / "out").open("a") as stdout, (self._logs / "err").open("a") as stderr:
            self.process = subprocess.Popen(
                [*launcher, "setpriv", "--pdeathsig=KILL", "--", *command],
                env=os.environ | {name: str(value) for name, value in env.items()},
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
            )
        self.pid = self.process.pid

    @property
    def stdout(self) -> str:
        return (self._logs / "out").read_text(errors="backslashreplace")

    @property
    def stderr(self) -> str:
        return (self._logs / "err").read_text(errors="backslashreplace")

    @property
    def output(self) -> str:
        return "\n".join(filter(None, [self.stdout, self.stderr]))

    @property
    def status(self) -> int | None:
        """The exit status as a shell gives it, or None while the program runs."""
        code = self.process.poll()
        return 128 - code if code and code < 0 else code

    def json(self) -> Any:
        return json.loads((self._logs / "out").read_bytes())

    def find(self, pattern: str) -> re.Match[str] | None:
        """Searches stdout and stderr. In the pattern, ^ and $ match at the ends of each line."""
        return re.search(pattern, self.output, re.MULTILINE)

    def value(self, name: str) -> str:
        """Returns the rest of the first line that starts with `name: `."""
        match = self.find(f"^{name}: (.*)")
        assert match, f"no {name} from {self.name}"
        return match[1]

    def says(self, *patterns: str) -> "Job":
        for pattern in patterns:
            assert self.find(pattern), f"no line like {pattern!r} from {self.name}"
        return self

    def never_says(self, pattern: str) -> "Job":
        assert not self.find(pattern), f"a line like {pattern!r} from {self.name}"
        return self

    def until(self, condition: Callable[[], Value | None]) -> Value:
        """Like eventually(), but fails at once if the program ends first."""

        def holds() -> Value | None:
            was_running = self.status is None
            value = condition()
            assert value or was_running, f"status {self.status} came early from {self.name}"
            return value

        return eventually(holds)

    def until_it_says(self, pattern: str) -> re.Match[str]:
        return self.until(lambda: self.find(pattern))

    def send(self, text: str) -> "Job":
        assert self.process.stdin
        self.process.stdin.write(text.encode())
        return self

    def finish(self, status: int | None = 0) -> "Job":
        """Closes the program's input and waits for its end. A status of None accepts any."""
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait(PATIENCE_SECONDS)
        assert status in (None, self.status), f"status {self.status}, not {status}: {self.name}"
        return self


def start(*command: Part, **env: Any) -> Job:
    """Starts a program in the background. Keyword arguments add to its environment."""
    _jobs.append(Job(words(*command), env))
    return _jobs[-1]


def start_paused(*command: Part, **env: Any) -> Job:
    """Starts a program, and returns once it says that it is waiting for input."""
    job = start(*command, **env)
    job.until_it_says("waiting$")
    return job


def run(*command: Part, status: int | None = 0, **env: Any) -> Job:
    return start(*command, **env).finish(status)


def query(*command: Part) -> Job:
    """Like run(), but for polling: the command stays out of the transcript unless it fails."""
    job = run(*command)
    _jobs.remove(job)
    return job


def has_ended(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def has_slept(pid: int) -> bool:
    """Tells whether the process was asleep, and was not scheduled at all, for half a second."""
    process = psutil.Process(pid)
    before = process.status(), process.num_ctx_switches()
    time.sleep(0.5)
    after = process.status(), process.num_ctx_switches()
    return before == after and before[0] == psutil.STATUS_SLEEPING


@contextmanager
def supervision() -> Iterator[None]:
    """On leaving, kills every new descendant of this process, and prints what each job printed."""
    shared = set(psutil.Process().children())  # of fixtures that outlast the test
    # Orphans, such as daemons, become our children instead of init's.
    pr_set_child_subreaper = 36
    assert ctypes.CDLL(None).prctl(pr_set_child_subreaper, ctypes.c_ulong(1)) == 0
    try:
        yield
    finally:
        statuses = [job.status for job in _jobs]
        while children := set(psutil.Process().children()) - shared:
            for child in children:
                child.kill()
            psutil.wait_procs(children)
        for job, status in zip(_jobs, statuses, strict=True):
            outcome = "still running" if status is None else f"status {status}"
            print(f"\n$ {job.name}  # {outcome}\n{job.output}".encode(errors="replace").decode())
            job.finish(status=None)
        _jobs.clear()

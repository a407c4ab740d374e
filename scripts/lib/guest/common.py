# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What every part of the guest's tooling needs: messages, failures and the host's processes."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[2]


class GuestError(Exception):
    """Something other than the user's command failed. The text is for the user."""

    status = 125


def say(message: str) -> None:
    print(f"guest: {message}", file=sys.stderr, flush=True)


@contextmanager
def running(command: Command, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts a program that outlives neither the block nor this process."""
    options.setdefault("stdin", subprocess.DEVNULL)
    # No signal comes for a parent that died before setpriv asked for one.
    if_we_live = ["sh", "-c", f'[ "$PPID" = {os.getpid()} ] && exec "$@"', "sh"]
    tied = ["setpriv", "--pdeathsig=KILL", "--", *if_we_live, *command]
    # In a group of its own, it is ended by us with its children, and not by the terminal's Ctrl-C.
    with subprocess.Popen(tied, process_group=0, **options) as process:
        try:
            yield process
        finally:
            for number in signal.SIGTERM, signal.SIGKILL:
                if process.poll() is None:
                    os.killpg(process.pid, number)
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(10)


def output_of(command: Command, purpose: str, given: str = "", **options: Any) -> str:
    """Runs a program on the host, with `given` as its input. `purpose` follows "could not"."""
    pipe = subprocess.PIPE
    with running(command, stdin=pipe, stdout=pipe, stderr=pipe, **options) as process:
        output, errors = (os.fsdecode(text) for text in process.communicate(given.encode()))
    if process.returncode != 0:
        raise GuestError(f"could not {purpose}:\n{output}{errors}".rstrip())
    return output

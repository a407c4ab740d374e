# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The command line of scripts/guest, whose first lines explain it."""

import argparse
import os
import re
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

from .cluster import Cluster
from .common import CHECKOUT, HERE, GuestError, output_of, say
from .machine import Settings

ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT


def folder(text: str) -> Path:
    path = Path(text).resolve()
    if not path.is_dir():
        raise argparse.ArgumentTypeError(f"'{text}' is not a folder")
    if path == Path("/") or path.parts[1] in ("dev", "proc", "sys"):
        raise argparse.ArgumentTypeError(f"'{text}' would hide what the guest needs")
    return path


def positive(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")
    return int(text)


def release(text: str) -> str:
    if not re.fullmatch(r"newest|[0-9]+(\.[0-9]+){0,2}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a release such as 6.12")
    return text


def parse(words: list[str]) -> argparse.Namespace:
    usage = "%(prog)s [OPTION...] -- COMMAND...   (--help lists the options)"
    parser = argparse.ArgumentParser("scripts/guest", usage, add_help=False, allow_abbrev=False)
    parser.add_argument("--hosts", type=positive, choices=(1, 2), default=Settings.hosts)
    parser.add_argument("--provider", choices=("ours", "system"), default=Settings.provider)
    parser.add_argument("--kernel", type=release, default=Settings.kernel)
    parser.add_argument("--patched", action="store_true")
    parser.add_argument("--iommu", action="store_true")
    parser.add_argument("--build", type=folder)
    parser.add_argument("--share", type=folder, action="append", default=[])
    parser.add_argument("--memory", type=positive, default=Settings.memory_mib)
    parser.add_argument("--cpus", type=positive, default=Settings.cpus)
    parser.add_argument("--device-option", action="append", default=[])
    parser.add_argument("--log", type=argparse.FileType("w"))
    parser.add_argument("--patience", type=positive, default=Settings.patience_seconds)
    if "--" not in words[:-1]:
        parser.error("a command is required, after --")
    end = words.index("--")
    return parser.parse_args(words[:end], argparse.Namespace(command=words[end + 1 :]))


def settings_from(options: argparse.Namespace) -> Settings:
    if not options.build:
        say("Building; the first time takes a few minutes")
        output_of([HERE / "build"], "build")
    build = options.build or (CHECKOUT / "build/release").resolve()
    for needed in "bin/mana-sim", "lib/libmana.so.1":
        if not (build / needed).exists():
            raise GuestError(f"{build / needed} is missing")
    return Settings(
        build=build,
        hosts=options.hosts,
        kernel=options.kernel,
        provider=options.provider,
        is_patched=options.patched,
        has_iommu=options.iommu,
        shares=tuple(options.share),
        memory_mib=options.memory,
        cpus=options.cpus,
        device_options=tuple(options.device_option),
        patience_seconds=options.patience,
    )


class Relay:
    """Copies what a file gains to one of our streams. With a label, it copies whole lines."""

    def __init__(self, file: Path, stream: IO[bytes], label: str = "") -> None:
        self._file = file.open("rb")
        self._stream = stream
        self._label = label.encode()
        self._unfinished = b""

    def copy(self, is_last: bool = False) -> None:
        text = self._file.read()
        if self._label:
            *lines, self._unfinished = (self._unfinished + text).split(b"\n")
            if is_last and self._unfinished:
                lines.append(self._unfinished)
            text = b"".join(self._label + line + b"\n" for line in lines)
        self._stream.write(text)
        self._stream.flush()


def pass_input_on(port: socket.socket) -> None:
    with suppress(OSError):
        while text := os.read(0, 65536):
            port.sendall(text)
    with suppress(OSError):
        port.shutdown(socket.SHUT_WR)


def run(cluster: Cluster, command: list[str]) -> int:
    """Runs the command in each guest until all have succeeded or one has failed."""
    relays = [Relay(cluster.device_log, sys.stderr.buffer)]

    def show_output(is_last: bool = False) -> None:
        for relay in relays:
            relay.copy(is_last)

    cluster.on_poll = show_output
    try:
        cluster.boot()
        is_alone = len(cluster.machines) == 1
        jobs = [machine.start(command, reads_input=is_alone) for machine in cluster.machines]
        for number, job in enumerate(jobs, 1):
            for name, stream in ("out", sys.stdout), ("err", sys.stderr):
                label = "" if is_alone else f"{number}: "
                relays.append(Relay(job.folder / name, stream.buffer, label))
        if is_alone:
            port = cluster.machines[0].input
            threading.Thread(target=pass_input_on, args=[port], daemon=True).start()
        cluster.wait_until(
            lambda: any(job.status for job in jobs) or all(job.status == 0 for job in jobs)
        )
        status = next((job.status for job in jobs if job.status), 0)
        cluster.power_off()
    finally:
        show_output(is_last=True)
    return status


def end_by_signal(number: int, _: object) -> NoReturn:
    for other in ENDING_SIGNALS:  # A second one must not interrupt the cleaning up.
        signal.signal(other, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> int:
    options = parse(sys.argv[1:])
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, end_by_signal)
    # In the background, reading the terminal then fails instead of stopping us.
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    try:
        with Cluster(settings_from(options)) as cluster:
            try:
                return run(cluster, options.command)
            finally:
                if options.log:
                    with options.log as log:
                        log.writelines(machine.console for machine in cluster.machines)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more at its exit.
        return 128 + signal.SIGPIPE
    except (GuestError, OSError) as error:
        say(str(error))
        return error.status if isinstance(error, GuestError) else GuestError.status


sys.exit(main())

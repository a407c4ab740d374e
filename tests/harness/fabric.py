# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Fabrics of mana-sim, and servers and clients on them."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.build import BUILD, SIM, setting
from harness.processes import (
    Job,
    Part,
    eventually,
    missing,
    need,
    query,
    run,
    sh,
    start,
    start_paused,
    words,
)

# The simulator's names for its devices. The variable lets any suite run with udev's.
UDEV_NAMES = "roceP30832p0s0", "rdmaP30832p0s0"
IS_RENAMED = os.environ.get("MANA_SIM_UDEV_NAMES") == "1"
DEVICE, ETHERNET_DEVICE = UDEV_NAMES if IS_RENAMED else ("mana_0", "manae_0")

# The counters to expect of UD in software, whose datagrams do not cross the adapter.
SOFT_UD = {"rx_packets": 0}


def status() -> Any:
    """Returns the report of `mana-sim status --json` on the test's default fabric."""
    return query(SIM, "status --json").json()


def qps(pid: int | None = None) -> list[Any]:
    """Returns the QPs of one process, or of all."""
    contexts = status()["contexts"]
    return [qp for context in contexts if pid in (None, context["pid"]) for qp in context["qps"]]


def nothing_is_left() -> bool:
    """Tells whether all the test's fabrics have removed their files."""
    return not any(Path(os.environ["MANA_SIM_TMPDIR"]).iterdir())


def reference_prefix() -> Path:
    prefix = setting("MANA_REFERENCE_PREFIX")
    if not prefix or not Path(prefix, "lib/libmana.so.1").exists():
        missing("MANA_REFERENCE_PREFIX does not name an rdma-core with Microsoft's provider")
    return Path(prefix)


def on_microsoft(options: str = "") -> list[str]:
    """Returns the prefix for a command that runs in the simulator on Microsoft's provider."""
    libraries = f"LD_LIBRARY_PATH={reference_prefix()}/lib"
    return words(SIM, "run --provider system", options, "-- env", [libraries])


class Fabric:
    """The test's default fabric, kept running so that its counters outlast the programs.

    Use it in a `with` block. At the end, it checks that no provider broke the protocol.
    """

    def __init__(self, profile: str = "legacy", options: str = "") -> None:
        self.wqe_format = "extended" if profile in ("extended", "proposed") else "legacy"
        self._holder = start_paused(
            SIM, "run --strict --profile", profile, options, "--", sh("echo waiting; cat")
        )

    def __enter__(self) -> "Fabric":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if not failure:
            assert status()["violations"] == 0
            self._holder.finish()
            run(SIM, "stop")

    def start(self, *command: Part, provider: str = "", **env: Any) -> Job:
        """Starts a program on the provider `microsoft`, or on libmana with the named WQE format.

        The provider `chosen` is libmana as a conda user gets it on a real machine: through
        RDMAV_DRIVERS alone, with no help from mana-sim and in the default format.
        """
        need(words(*command)[0])
        if provider == "chosen":
            driver = BUILD / "lib/libmana"
            system = "run --strict --provider system --"
            return start(SIM, system, *command, RDMAV_DRIVERS=driver, **env)
        if provider == "microsoft":
            return start(on_microsoft("--strict"), *command, **env)
        wqe_format = provider or self.wqe_format
        return start(SIM, "run --strict --", *command, MANA_WQE_FORMAT=wqe_format, **env)

    def run(self, *command: Part, **env: Any) -> Job:
        return self.start(*command, **env).finish()

    def is_listening(self, protocol: str) -> bool:
        """Tells whether some program listens on `tcp`, or on `cm`, which is rdma_cm."""
        if protocol == "tcp":
            return bool(query("ss --no-header --listening --tcp --numeric").stdout)
        return any(identifier["state"] == "listening" for identifier in status()["cm_ids"])

    def counted(self, port: int | None = None, **least: int) -> None:
        """Checks the least values of the adapter's counters, on one port or summed over all."""
        counters = status()["port_counters"][port - 1] if port else status()["counters"]
        for name, value in least.items():
            assert counters[name] >= value, f"the counter {name} is below {value}"

    def until_unused(self) -> None:
        eventually(lambda: not status()["contexts"])

    def pair(
        self,
        server: Part,
        client: Part,
        *,
        listens: str = "tcp",
        providers: tuple[str, str] = ("", ""),
        expect: Sequence[str] = (),
        counters: dict[str, int] | None = None,
        spins: bool = False,
        server_stays: bool = False,
        forgive: Callable[[Job], bool] = lambda _: False,
    ) -> Job:
        """Runs a server and, once it listens, its client, which it returns.

        Both must succeed, unless `forgive` accepts the failure, and must leave no context. The
        client's stdout must match each pattern of `expect`. The adapter must have counted at least
        `counters`, by default one packet. Programs that spin are kept on different cores. A server
        that stays is terminated, and its status is ignored.
        """
        need(words(server)[0], words(client)[0])
        cores = os.sched_getaffinity(0)
        first, last = (f"taskset -c {core}" if spins else "" for core in (min(cores), max(cores)))
        serving = self.start(first, server, provider=providers[0])
        serving.until(lambda: self.is_listening(listens))
        calling = self.start(last, client, provider=providers[1])
        for job in [calling] if server_stays else [calling, serving]:
            if not forgive(job.finish(status=None)):
                job.finish()
        if server_stays:
            serving.process.terminate()
            serving.finish(status=None)
        else:
            self.until_unused()
        for pattern in expect:
            assert re.search(pattern, calling.stdout, re.MULTILINE), f"no line like {pattern!r}"
        self.counted(None, **(counters or {"rx_packets": 1}))
        return calling

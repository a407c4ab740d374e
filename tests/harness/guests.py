# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Booted guests, in which a test starts jobs as it does on the host."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from guest.cluster import Cluster
from guest.machine import Machine, Settings, provider_variables
from harness.build import BUILD
from harness.processes import Job, Part, eventually, words


class GuestJob(Job):
    """A program in a guest. It has no input, and no `process` on the host."""

    def __init__(self, cluster: Cluster, machine: Machine, command: list[str]) -> None:
        self.name = f"guest {machine.number}: {shlex.join(command)}"
        self._cluster = cluster
        self._machine = machine
        self._job = machine.start(command)
        self._logs = self._job.folder

    @property
    def status(self) -> int | None:
        self._cluster.poll()
        return self._job.status

    def finish(self, status: int | None = 0) -> "GuestJob":
        eventually(lambda: self.status is not None)
        assert status in (None, self.status), f"status {self.status}, not {status}: {self.name}"
        return self

    def kill(self, signal: str = "KILL") -> "GuestJob":
        file = self._logs / "pid"
        pid = eventually(lambda: file.exists() and file.read_text().strip())
        self._machine.start(["kill", "-s", signal, str(pid)])
        return self


class Guest:
    def __init__(self, cluster: Cluster, machine: Machine) -> None:
        self.address = machine.address
        self.machine = machine
        self._cluster = cluster
        self._jobs: list[GuestJob] = []

    def start(self, *command: Part, provider: str = "ours", **env: Any) -> GuestJob:
        """Keyword arguments add to the environment. The provider `system` is Debian's."""
        prefix = [f"--unset={name}" for name in provider_variables("ours") if provider != "ours"]
        prefix += [f"{name}={value}" for name, value in env.items()]
        line = words("env" if prefix else "", prefix, *command)
        self._jobs.append(GuestJob(self._cluster, self.machine, line))
        return self._jobs[-1]

    def run(self, *command: Part, status: int | None = 0, **env: Any) -> GuestJob:
        return self.start(*command, **env).finish(status)

    def is_listening(self, protocol: str) -> bool:
        """Tells whether some program listens on `tcp`, or on `cm`, which is rdma_cm."""
        listing = {"tcp": "ss --listening --tcp", "cm": "rdma resource show cm_id"}[protocol]
        job = self.run(listing)
        self._jobs.remove(job)
        return "LISTEN" in job.stdout

    def counter(self, name: str) -> int:
        return int(
            self.run("cat", [f"/sys/class/infiniband/mana_0/ports/1/hw_counters/{name}"]).stdout
        )

    def end_jobs(self) -> None:
        """Prints what each job printed, and kills those that still run."""
        jobs, self._jobs = self._jobs, []
        for job in jobs:
            print(f"\n$ {job.name}\n{job.output}")
        for job in jobs:
            if job.status is None:
                job.kill().finish(status=None)


class Guests:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._guests = [Guest(cluster, machine) for machine in cluster.machines]
        self._shown_bytes = 0

    @contextmanager
    def in_use(self) -> Iterator[list[Guest]]:
        """For one test, which fails if a kernel warns or the adapter model sees a violation."""
        try:
            yield self._guests
        finally:
            messages = self._cluster.device_log.read_bytes()[self._shown_bytes :]
            self._shown_bytes += len(messages)
            print(messages.decode(errors="replace"))
            for guest in self._guests:
                guest.end_jobs()
        self._cluster.poll()
        assert b"PROTOCOL VIOLATION" not in messages


@contextmanager
def booted(**settings: Any) -> Iterator[Guests]:
    """Takes the fields of Settings. The guests must also power off without a complaint."""
    with Cluster(Settings(BUILD, **settings)) as cluster:
        cluster.boot()
        yield Guests(cluster)
        cluster.power_off()

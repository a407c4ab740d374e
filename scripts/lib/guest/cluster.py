# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The guests of one run, and the `mana-sim device` that is their adapters and their wire."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from .common import GuestError, running, say
from .machine import Machine, Settings
from .module import Toolchain
from .system import Cache


class ViolationError(GuestError):
    status = 123  # as `mana-sim --strict` has it


class Cluster:
    """Leaving the `with` block ends every process and removes every file."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.machines: list[Machine] = []
        self.on_poll: Callable[[], None] = lambda: None
        self._stack = ExitStack()

    def __enter__(self) -> "Cluster":
        temporary = tempfile.TemporaryDirectory(prefix="mana-guest.")
        self._folder = Path(self._stack.enter_context(temporary))
        self.device_log = self._folder / "device.log"
        self.device_log.touch()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def boot(self) -> None:
        """Returns when each guest's port is active."""
        system = Cache().system(self.settings.kernel)
        module = Toolchain(system.release).module() if self.settings.is_patched else None
        say(f"Booting Linux {system.release}")
        initramfs = system.write_initramfs(self._folder)
        numbers = range(1, self.settings.hosts + 1)
        machines = [Machine(n, self._folder / str(n), self.settings) for n in numbers]
        self._start_device([machine.device_socket for machine in machines])
        for machine in machines:
            if module:
                machine.give(module / "mana_ib.ko")
            machine.boot(system, initramfs, self._stack)
            self.machines.append(machine)
        self.wait_until(lambda: all(machine.is_ready for machine in machines))

    def power_off(self) -> None:
        """Ends the guests in good order, and raises GuestError for anything that went wrong."""
        for machine in self.machines:
            machine.power_off()
        self.wait_until(
            lambda: self._device.poll() is not None and all(m.is_off for m in self.machines)
        )
        self.poll()

    def poll(self) -> None:
        """Raises GuestError if a guest or the device has failed."""
        status = self._device.poll()
        self.on_poll()
        if status == ViolationError.status:
            raise ViolationError("The adapter model saw a protocol violation.")
        if status:
            raise GuestError(f"mana-sim device failed with status {status}.")
        for machine in self.machines:
            machine.poll()

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            time.sleep(0.05)
            self.poll()

    def _start_device(self, sockets: list[Path]) -> None:
        command: list[str | Path] = [self.settings.build / "bin/mana-sim", "device", "--strict"]
        command += [f"--socket={path}" for path in sockets]
        command += self.settings.device_options
        with self.device_log.open("ab") as log:
            device = running(command, stdout=log, stderr=subprocess.STDOUT)
            self._device = self._stack.enter_context(device)
        self.wait_until(lambda: all(map(Path.exists, sockets)) or self._device.poll() == 0)

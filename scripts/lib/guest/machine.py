# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One guest: its QEMU, its console, and the jobs that `agent` runs in it."""

import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from .common import CHECKOUT, HERE, Command, GuestError, running
from .system import System

KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=5 mitigations=off",
    # Each of these ends QEMU, so no trouble in the kernel goes unnoticed.
    "panic=-1 panic_on_warn=1 oops=panic sysctl.kernel.hung_task_panic=1",
    # A busy host spoils the calibration of timers, and looks like a locked CPU.
    "no_timer_check tsc=unstable nosoftlockup rcupdate.rcu_cpu_stall_suppress=1",
)
# For booting and for powering off, during much of which the agent cannot speak.
BOOT_PATIENCE_SECONDS = 300
# The first that the console shows is the cause.
TROUBLES = {
    "a task hangs in the kernel": r"blocked for more than",
    "the kernel warned": r"WARNING: .*CPU",
    "the kernel panicked": r"Kernel panic",
}


@dataclass(frozen=True)
class Settings:
    build: Path
    hosts: int = 1
    kernel: str = "newest"
    provider: str = "ours"
    is_patched: bool = False
    has_iommu: bool = False
    shares: tuple[Path, ...] = ()
    memory_mib: int = 1024
    cpus: int = 1
    device_options: tuple[str, ...] = ()
    patience_seconds: int = 120


def address_of(number: int) -> str:
    return f"192.0.2.{number}"


def provider_variables(provider: str) -> dict[str, str]:
    """/opt/libmana is the build tree, under a name that these lists need not quote."""
    ours = {"RDMAV_DRIVERS": "/opt/libmana/lib/libmana", "LD_LIBRARY_PATH": "/opt/libmana/lib"}
    return ours if provider == "ours" else {}


def write_list(file: Path, items: Iterable[str | Path]) -> None:
    file.write_bytes(b"".join(os.fsencode(item) + b"\0" for item in items))


def quoted(path: Path) -> str:
    """Returns the path as a value in one of QEMU's lists."""
    return str(path).replace(",", ",,")


@dataclass
class Job:
    folder: Path  # holds `out`, `err` and, once it has started, `pid`
    status: int | None = None


class Machine:
    def __init__(self, number: int, folder: Path, settings: Settings) -> None:
        self.number = number
        self.address = address_of(number)
        self.is_ready = False
        self.device_socket = folder / "device"
        self._folder = folder
        self._exchange = folder / "exchange"
        self._settings = settings
        # Parents come first, so that they do not hide their children.
        self._shares = sorted({CHECKOUT, settings.build, *settings.shares})
        self._jobs: list[Job] = []
        self._is_stopping = False
        self._unread = b""
        (self._exchange / "jobs").mkdir(parents=True)
        (folder / "console").touch()

    @property
    def console(self) -> str:
        """What the kernel and QEMU have printed."""
        return (self._folder / "console").read_text(errors="backslashreplace")

    @property
    def is_off(self) -> bool:
        return self._qemu.poll() is not None

    def give(self, file: Path) -> None:
        """Copies the file to the guest's /run/guest."""
        shutil.copy(file, self._exchange)

    def boot(self, system: System, initramfs: Path, stack: ExitStack) -> None:
        """Starts QEMU, which ends with the stack."""
        self._instruct_agent()
        self._control, far_control = socket.socketpair()
        self.input, far_input = socket.socketpair()
        stack.enter_context(self._control)
        stack.enter_context(self.input)
        ports = {"control": far_control.fileno(), "input": far_input.fileno()}
        modules = system.root / "usr/lib/x86_64-linux-gnu/qemu"
        with far_control, far_input, (self._folder / "console").open("ab") as console:
            qemu = running(
                self._qemu_command(system, initramfs, ports),
                cwd=self._folder,
                env={"PATH": os.defpath, "QEMU_MODULE_DIR": modules},
                pass_fds=ports.values(),
                stdout=console,
                stderr=subprocess.STDOUT,
            )
            self._qemu = stack.enter_context(qemu)
        self._last_heard = time.monotonic()

    def start(self, command: Command, reads_input: bool = False) -> Job:
        """Starts a job. With `reads_input`, its stdin is what is sent to `self.input`."""
        number = len(self._jobs)
        job = Job(self._exchange / f"jobs/{number}")
        job.folder.mkdir()
        write_list(job.folder / "command", command)
        for name in "out", "err":
            (job.folder / name).touch()
        self._jobs.append(job)
        self._tell(f"run {number} {'/dev/input-port' if reads_input else '/dev/null'}")
        return job

    def power_off(self) -> None:
        self._is_stopping = True
        self._tell("stop")

    def poll(self) -> None:
        """Takes in what the agent has said. Raises GuestError if the guest has died or hangs."""
        if self.is_off:
            return self._explain_end()
        with suppress(BlockingIOError, ConnectionError):
            if news := self._control.recv(65536, socket.MSG_DONTWAIT):
                self._last_heard = time.monotonic()
                *lines, self._unread = (self._unread + news).split(b"\n")
                for line in lines:
                    self._hear(os.fsdecode(line))
        is_working = self.is_ready and not self._is_stopping
        patience = self._settings.patience_seconds if is_working else BOOT_PATIENCE_SECONDS
        if time.monotonic() - self._last_heard > patience:
            raise self._failure(f"it hangs: there was no sign of life for {patience} s")
        return None

    def _hear(self, line: str) -> None:
        match line.split(" ", 1):
            case ["ready"]:
                self.is_ready = True
            case ["ended", outcome]:
                number, status = map(int, outcome.split())
                self._jobs[number].status = status
            case ["failed", why]:
                raise self._failure(why)

    def _tell(self, line: str) -> None:
        with suppress(ConnectionError):  # poll() says why QEMU has gone.
            self._control.sendall(f"{line}\n".encode())

    def _explain_end(self) -> None:
        for trouble, pattern in TROUBLES.items():
            if re.search(pattern, self.console):
                raise self._failure(trouble)
        if self._qemu.returncode != 0:
            raise self._failure(f"QEMU failed with status {self._qemu.returncode}")
        if not self._is_stopping:
            raise self._failure("it was switched off before the command had ended")

    def _failure(self, what: str) -> GuestError:
        return GuestError(f"The console of guest {self.number}:\n{self.console}\n"
                          f"guest: Guest {self.number} failed: {what}.")  # fmt: skip

    def _instruct_agent(self) -> None:
        settings = self._settings
        environment = provider_variables(settings.provider) | {
            "PATH": "/opt/libmana/bin:/opt/libmana/tests/bin:/usr/sbin:/usr/bin",
            "HOME": "/root",
            "LANG": "C.UTF-8",
            "MANA_GUEST": str(self.number),
            "MANA_GUEST_ADDRESS": self.address,
            "MANA_GUEST_PEER": address_of(self.number % settings.hosts + 1),
        }
        shutil.copy(HERE / "agent", self._exchange)
        write_list(self._exchange / "environment", map("=".join, environment.items()))
        write_list(self._exchange / "shares", self._shares)
        facts: Command = [str(self.number), self.address, CHECKOUT, settings.build]
        write_list(self._exchange / "settings", facts)

    def _qemu_command(self, system: System, initramfs: Path, ports: dict[str, int]) -> Command:
        memory = f"memory-backend-memfd,id=ram,size={self._settings.memory_mib}M,share=on"
        device = (
            '{"driver": "vfio-user-pci", "bus": "bridge", "x-msg-timeout": 120000,'
            ' "socket": {"type": "unix", "path": "device"}}'
        )
        command = system.program("usr/bin/qemu-system-x86_64")
        command += ["-L", system.root / "usr/share/qemu", "-L", system.root / "usr/share/seabios"]
        command += ["-accel", "tcg", "-cpu", "Nehalem", "-smp", str(self._settings.cpus)]
        command += ["-nodefaults", "-no-user-config", "-nic", "none", "-display", "none"]
        command += ["-object", memory, "-machine", "q35,memory-backend=ram", "-no-reboot"]
        command += ["-kernel", system.kernel / "vmlinuz", "-initrd", initramfs]
        options = list(KERNEL_OPTIONS)
        if self._settings.has_iommu:  # QEMU wants it before the devices behind it.
            command += ["-device", "intel-iommu,caching-mode=on"]
            options.append("intel_iommu=on iommu.strict=1")
        command += ["-append", " ".join(options), "-serial", "stdio"]
        # Linux 6.18's driver crashes unless the device is in a hot-plug slot.
        command += ["-device", "pcie-root-port,id=bridge,slot=1,chassis=1", "-device", device]
        command += ["-device", "virtio-serial-pci"]
        for name, descriptor in ports.items():
            command += ["-chardev", f"socket,id={name},fd={descriptor}"]
            command += ["-device", f"virtserialport,chardev={name},name={name}-port"]
        exports = {
            "exchange": self._exchange,
            "root": system.root,
            "modules": system.kernel / "usr/lib/modules",
            "libraries": Path("/usr/lib/x86_64-linux-gnu"),
        } | {f"share{index}": folder for index, folder in enumerate(self._shares)}
        for tag, folder in exports.items():
            rights = f"security_model=none,readonly={'off' if tag == 'exchange' else 'on'}"
            export = f"local,id={tag},path={quoted(folder)},multidevs=remap,{rights}"
            command += ["-fsdev", export, "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]
        return command

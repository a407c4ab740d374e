# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The guest's root and kernels, which are made once and kept in the user's cache."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .archive import BACKPORTS, Archive
from .common import HERE, GuestError, output_of, say

# Debian 13's own QEMU has no vfio-user client.
QEMU = ("qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios")
PACKAGES = (
    *(f"{name}/{BACKPORTS}" for name in QEMU),
    *("base-files", "base-passwd", "bash", "busybox-static", "coreutils", "dash", "diffutils"),
    *("findutils", "grep", "iproute2", "kmod", "libc-bin", "libstdc++6", "mawk", "mount"),
    *("netbase", "procps", "python3", "sed", "util-linux"),
    *("ibverbs-providers", "ibverbs-utils", "perftest", "rdmacm-utils", "ucx-utils"),
    *("e2fsprogs", "nvme-cli"),
)
# Dependencies that serve only installation, network boot or AMD's GPUs. They would triple the size.
LEFT_OUT = ("adduser", "debconf", "dpkg", "ipxe-qemu", "libamdhip64-5", "libhsa-runtime64-1")
# What the kernel needs before it can read the root.
EARLY_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")


@dataclass(frozen=True)
class System:
    root: Path
    kernel: Path  # holds vmlinuz and the modules

    @property
    def release(self) -> str:
        return next((self.kernel / "usr/lib/modules").iterdir()).name

    def program(self, path: str) -> list[str | Path]:
        """Returns the words that run one of the root's programs on the host."""
        libraries = self.root / "usr/lib/x86_64-linux-gnu"
        return [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, self.root / path]

    def write_initramfs(self, folder: Path) -> Path:
        tree = folder / "initramfs"
        tree.mkdir()
        shutil.copy(self.root / "usr/bin/busybox", tree)
        shutil.copy(HERE / "init", tree)
        modprobe = [*self.program("usr/sbin/modprobe"), "--config=/dev/null", "--show-depends"]
        modprobe += ["--dirname", self.kernel / "usr", "--set-version", self.release, "--all"]
        plan = output_of([*modprobe, *EARLY_MODULES], "find the kernel's modules")
        modules = dict.fromkeys(re.findall(r"^insmod (.*\.ko\S*)", plan, re.MULTILINE))
        for position, module in enumerate(modules):
            shutil.copy(module, tree / f"module-{position:02}-{Path(module).name}")
        names = "\n".join(sorted(path.name for path in tree.iterdir()))
        archive = folder / "initramfs.cpio"
        cpio: list[str | Path] = [tree / "busybox", "cpio", "-o", "-H", "newc", "-F", archive]
        output_of(cpio, "make the initramfs", names, cwd=tree)
        return archive


def newest_release(packages: list[str], wanted: str) -> str:
    """Picks a release such as 7.3.8+deb13-amd64. `wanted` is its first numbers, or "newest"."""
    pattern = r"linux-(?:image|modules)-((\d+(?:\.\d+)+)\+deb\d+-amd64)"
    matches = filter(None, (re.fullmatch(pattern, name) for name in packages))
    releases = {tuple(map(int, match[2].split("."))): match[1] for match in matches}
    start = () if wanted == "newest" else tuple(map(int, wanted.split(".")))
    fitting = [numbers for numbers in releases if numbers[: len(start)] == start]
    if not fitting:
        series = ", ".join(f"{a}.{b}" for a, b in sorted({numbers[:2] for numbers in releases}))
        raise GuestError(f"Debian has no package of Linux {wanted}. It has {series}.")
    return releases[max(fitting)]


class Cache:
    def __init__(self) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self._folder = Path(home, "libmana/guest").absolute()
        self._unfinished = self._folder / "unfinished"

    def system(self, kernel: str) -> System:
        """Returns the root with that kernel, and first makes whichever is missing."""
        contents = hashlib.sha256(repr((PACKAGES, LEFT_OUT)).encode()).hexdigest()[:8]
        root = self.entry(f"root-{contents}", self._fill_root)
        folder = self.entry(f"linux-{kernel}", lambda at: self._fill_kernel(root, at, kernel))
        return System(root, folder)

    def entry(self, name: str, fill: Callable[[Path], None]) -> Path:
        """Returns that folder of the cache. `fill` makes it if need be; it appears when whole."""
        target = self._folder / name
        if target.exists():
            return target
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"Waiting for another run that is filling {self._folder}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            shutil.rmtree(self._unfinished, ignore_errors=True)
            try:
                if not target.exists():
                    fill(self._unfinished / name)
                    (self._unfinished / name).rename(target)
            finally:
                shutil.rmtree(self._unfinished, ignore_errors=True)
        return target

    def open_archive(self) -> Archive:
        """For a `fill`, with which it ends."""
        return Archive(self._unfinished / "apt")

    def _fill_root(self, root: Path) -> None:
        archive = self.open_archive()
        say(f"Fetching QEMU and the guest's programs into {self._folder}")
        archive.download_with_dependencies(PACKAGES, but=LEFT_OUT)
        archive.unpack_downloads(root)
        # The packages' installation scripts would do the following.
        for name in "passwd", "group":
            shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
        (root / "usr/bin/awk").symlink_to("mawk")
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")
        for unread in "doc", "info", "locale", "man":
            shutil.rmtree(root / "usr/share" / unread)

    def _fill_kernel(self, root: Path, folder: Path, wanted: str) -> None:
        archive = self.open_archive()
        names = archive.names("linux-")
        release = newest_release(names, wanted)
        say(f"Fetching Linux {release} into {self._folder}")
        image_kinds = ["binary", "binary-unsigned", "image"]
        image_kind = next(kind for kind in image_kinds if f"linux-{kind}-{release}" in names)
        # A recent kernel is several packages.
        parts = (f"linux-{kind}-{release}" for kind in (image_kind, "base", "modules"))
        packages = [name for name in parts if name in names]
        archive.download(packages)
        archive.unpack_downloads(folder)
        image = next(path for path in folder.rglob("vmlinuz*") if not path.is_symlink())
        image.rename(folder / "vmlinuz")
        depmod = System(root, folder).program("usr/sbin/depmod")
        output_of([*depmod, "--basedir", folder / "usr", release], "index the kernel's modules")

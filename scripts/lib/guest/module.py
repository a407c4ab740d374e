# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""mana_ib with the addition in linux/, built with the compiler that built Debian's kernel."""

import hashlib
import os
import shlex
import shutil
from pathlib import Path

from .common import CHECKOUT, Command, GuestError, output_of, say
from .system import LEFT_OUT, Cache

ADDITION = CHECKOUT / "linux"
TOOLS = ("make", "patch", "sparse", "xz-utils")
SCRIPTS = ("checker-valid.sh", "checkpatch.pl", "const_structs.checkpatch", "spelling.txt")
SOURCES = ("drivers/infiniband/hw/mana", *(f"scripts/{name}" for name in SCRIPTS))
# The kernel's headers use two things that Debian 13's sparse does not know yet.
SPARSE = "sparse -D__typeof_unqual__=__typeof__ '-D__builtin_strlen(s)=(sizeof(s)-1)'"
CHECKS = ("W=1", "C=1", f"CHECK={SPARSE}")


class Toolchain:
    """One kernel's compiler, headers and driver source. They are unpacked, and not installed."""

    def __init__(self, release: str) -> None:
        self._release = release
        self._cache = Cache()
        self._root = self._cache.entry(f"tools-{release}", self._fetch)
        self.source = self._root / "source"

    def module(self) -> Path:
        """Returns a folder with mana_ib.ko and build.log, which is built once for each content."""
        files = sorted((path.name, path.read_bytes()) for path in ADDITION.iterdir())
        contents = hashlib.sha256(repr((files, CHECKS)).encode()).hexdigest()[:8]
        return self._cache.entry(f"module-{self._release}-{contents}", self._build)

    def _fetch(self, root: Path) -> None:
        archive = self._cache.open_archive()
        headers = f"linux-headers-{self._release}"
        if headers not in archive.names(headers):
            raise GuestError(
                f"Debian no longer has {headers}. To take a newer kernel, remove the folders"
                f" linux-* of {root.parents[1]}."
            )
        say(f"Fetching the compiler, headers and source of Linux {self._release}")
        source = f"linux-source-{'.'.join(self._release.split('.')[:2])}"
        archive.download_with_dependencies([headers, *TOOLS], but=(*LEFT_OUT, "pahole", "perl"))
        archive.download([f"{source}={archive.version(headers)}"])
        archive.unpack_downloads(root)
        wrap_programs(root)

        # The Makefile names its installed place. With vmlinux, the build would need pahole.
        folder = root / "usr/src" / headers
        common = folder.name.removesuffix("amd64") + "common"
        (folder / "Makefile").write_text(
            f"KBUILD_OUTPUT=$(TOOLCHAIN)/usr/src/{headers}\n"
            f"include $(TOOLCHAIN)/usr/src/{common}/Makefile\n"
        )
        (folder / "vmlinux").unlink(missing_ok=True)

        tarball = root / f"usr/src/{source}.tar.xz"
        tar: Command = ["tar", "-C", root, "-xf", tarball, *(f"{source}/{s}" for s in SOURCES)]
        run_with(root, tar, "unpack the driver's source")
        (root / source).rename(root / "source")
        tarball.unlink()
        # The Makefile tries sparse with this script, which Debian's headers lack.
        shutil.copy(root / "source/scripts/checker-valid.sh", folder / "scripts")

    def _build(self, folder: Path) -> None:
        say(f"Building mana_ib with our addition for Linux {self._release}")
        folder.mkdir(parents=True)
        objects = folder / "objects"
        headers = self._root / f"usr/src/linux-headers-{self._release}"
        jobs = f"--jobs={len(os.sched_getaffinity(0))}"
        build: Command = [ADDITION / "build", self.source, headers, objects, jobs, *CHECKS]
        log = run_with(self._root, ["sh", "-c", 'exec "$@" 2>&1', "sh", *build], "build mana_ib")
        (folder / "build.log").write_text(log)
        strip: Command = ["strip", "-g", "-o", folder / "mana_ib.ko", objects / "mana_ib.ko"]
        run_with(self._root, strip, "strip mana_ib")
        shutil.rmtree(objects)


def wrap_programs(root: Path) -> None:
    """Makes each program use the root's own libraries, which may be newer than the host's."""
    libraries = '"$TOOLCHAIN"/usr/lib/x86_64-linux-gnu'
    loader = f'{libraries}/ld-linux-x86-64.so.2 --library-path {libraries} --argv0 "$0"'
    for pattern in "usr/bin/*", "usr/libexec/**/*", "usr/lib/linux-kbuild-*/**/*":
        for path in list(root.glob(pattern)):
            if path.is_symlink() or not path.is_file():
                continue
            with path.open("rb") as file:
                start = file.read(4096)
            if start.startswith(b"\x7fELF") and b"/lib64/ld-linux" in start:
                program = path.rename(path.with_name(f"{path.name}.elf")).relative_to(root)
                name = shlex.quote(str(program))
                path.write_text(f'#!/bin/sh\nexec {loader} "$TOOLCHAIN"/{name} "$@"\n')
                path.chmod(0o755)


def run_with(root: Path, command: Command, purpose: str) -> str:
    environment = {"TOOLCHAIN": str(root), "PATH": f"{root}/usr/bin:{os.defpath}"}
    return output_of(command, purpose, env=environment)

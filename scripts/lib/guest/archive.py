# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Debian's archive, through an apt that shares no state or setting with the host's.

Packages are unpacked and never installed, so nothing here needs root, a chroot or a mount.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from .common import output_of, say

SUITE = "trixie"
BACKPORTS = f"{SUITE}-backports"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Archive:
    def __init__(self, folder: Path) -> None:
        """Fetches the lists of packages into `folder`, which must not exist."""
        self._downloads = folder / "var/cache/apt/archives"
        self._settings = folder / "apt.conf"
        self._status = folder / "status"
        for part in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial"):
            (folder / part).mkdir(parents=True)
        (self._downloads / "partial").mkdir(parents=True)
        self._status.touch()

        mirror = os.environ.get("DEBIAN_MIRROR") or "http://deb.debian.org/debian"
        (folder / "etc/apt/sources.list").write_text(
            "".join(f"deb [signed-by={KEYRING}] {mirror} {s} main\n" for s in (SUITE, BACKPORTS))
        )
        self._settings.write_text(
            f'Dir "{folder}";\n'
            f'Dir::State::status "{self._status}";\n'
            'APT::Architectures { "amd64"; };\n'
            'APT::Install-Recommends "false";\n'
            'Acquire::Languages "none";\n'
            'Acquire::Retries "3";\n'
        )
        say(f"Reading the packages of {SUITE} and {BACKPORTS} from {mirror}")
        self._apt("read Debian's lists of packages", "apt-get", "update", "--error-on=any")

    def names(self, prefix: str) -> list[str]:
        return self._apt("list Debian's packages", "apt-cache", "pkgnames", prefix).split()

    def version(self, package: str) -> str:
        record = self._apt(f"look {package} up", "apt-cache", "show", "--no-all-versions", package)
        return record.partition("\nVersion: ")[2].split()[0]

    def download(self, packages: Iterable[str]) -> None:
        self._apt("download Debian's packages", "apt-get", "download", *packages)

    def download_with_dependencies(self, packages: Iterable[str], but: Iterable[str]) -> None:
        # apt takes what this file lists as installed, in a version that satisfies everyone.
        self._status.write_text(
            "\n".join(
                f"Package: {name}\nStatus: install ok installed\nVersion: 99:0\n"
                "Architecture: amd64\nMulti-Arch: allowed\n"
                for name in but
            )
        )
        install = ("install", "--download-only", "--yes")
        self._apt("download Debian's packages", "apt-get", *install, *packages)

    def unpack_downloads(self, target: Path) -> None:
        for package in sorted(self._downloads.glob("*.deb")):
            output_of(["dpkg-deb", "--extract", package, target], f"unpack {package.name}")
            package.unlink()

    def _apt(self, purpose: str, *command: str) -> str:
        environment = os.environ | {"APT_CONFIG": str(self._settings)}
        return output_of(command, purpose, env=environment, cwd=self._downloads)

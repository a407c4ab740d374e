# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""mana-bench, which takes one measurement of one provider and prints it as JSON."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A subject is what gets measured: Microsoft's provider, or ours in one of its variants.
MICROSOFT = "microsoft"
LEGACY = "legacy"
EXTENDED = "extended"
THREAD_DOMAIN = "thread-domain"
VARIANTS = (LEGACY, EXTENDED, THREAD_DOMAIN)


class BenchError(Exception):
    """A failure whose message says all that the user needs."""


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    description: str
    variants: list[str]

    @property
    def compared(self) -> bool:
        """Whether Microsoft's provider can run it too."""
        return self.group not in ("ours", "fmr", "copies")

    @property
    def counted(self) -> bool:
        """Whether its instructions repeat. Those of a long memcpy depend on the processor."""
        return self.group not in ("threads", "copies")

    @property
    def threaded(self) -> bool:
        return self.group == "threads"

    @property
    def subjects(self) -> list[str]:
        return [MICROSOFT, *self.variants] if self.compared else self.variants


def variant_of(subject: str) -> str:
    return LEGACY if subject == MICROSOFT else subject


@dataclass(frozen=True)
class Comparison:
    """Two providers that load into the same libibverbs."""

    reference: Path  # the prefix of an rdma-core, with libibverbs and Microsoft's provider
    ours: Path  # a build tree of our provider

    def environment(self, subject: str) -> dict[str, str]:
        prefix = self.reference if subject == MICROSOFT else self.ours
        return {
            "LD_LIBRARY_PATH": str(self.reference / "lib"),
            "MANA_RIG_PROVIDER": str(prefix / "lib/libmana.so.1"),
        }


class Program:
    """Without a comparison, it runs the provider of its own build on the system's libibverbs."""

    def __init__(self, path: Path, comparison: Comparison | None = None) -> None:
        self._path = path
        self._comparison = comparison
        listing = self.run(LEGACY, "list")
        self.compiler: str = listing["compiler"]
        self.build_type: str = listing["build_type"]
        self.workloads = [Workload(**workload) for workload in listing["workloads"]]

    def run(self, subject: str, *arguments: str, under: Sequence[str] = ()) -> Any:
        environment = os.environ.copy()
        environment.pop("MANA_RIG_PROVIDER", None)
        if self._comparison:
            environment |= self._comparison.environment(subject)
        result = subprocess.run(
            [*under, self._path, *arguments], env=environment, stdout=subprocess.PIPE, check=False
        )
        if result.returncode != 0:
            raise BenchError(f"mana-bench {' '.join(arguments)} failed for {subject}")
        return json.loads(result.stdout)

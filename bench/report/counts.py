# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Holds every row's instructions to the counts in bench/instructions.json."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from . import callgrind
from .program import Program
from .tables import table

RECORD = Path(__file__).parent.parent / "instructions.json"
# Counts repeat exactly, but only for one compiler and one optimisation. These are CI's.
COMPILER = "GNU 12.2.0 on x86_64"
BUILD_TYPE = "Release"
ALLOWED_RISE = 0.1

Counts = dict[str, float]  # by "workload variant"


def obstacle(program: Program) -> str | None:
    """Why this build's counts cannot be compared with the recorded ones, if they cannot."""
    if (program.compiler, program.build_type) == (COMPILER, BUILD_TYPE):
        return None
    return (
        f"the counts are those of a {BUILD_TYPE} build by {COMPILER} (Debian 12), "
        f"and this is a {program.build_type} build by {program.compiler}"
    )


def take(program: Program) -> Counts:
    cases = [(w.name, v) for w in program.workloads if w.counted for v in w.variants]
    with TemporaryDirectory() as folder:
        profiles = callgrind.profile_all(program, cases, Path(folder))
    return {" ".join(case): round(profile.provider, 1) for case, profile in profiles.items()}


def recorded() -> Counts:
    counts: Counts = json.loads(RECORD.read_text())
    return counts


def record(counts: Counts) -> None:
    RECORD.write_text(json.dumps(counts, indent=2) + "\n")


def faults(old: Counts, new: Counts) -> list[str]:
    found = [f"{row} has no recorded count" for row in new if row not in old]
    for row, count in old.items():
        if row not in new:
            found.append(f"{row} is recorded, but is not in the benchmark")
        elif round(new[row] / count - 1, 6) > ALLOWED_RISE:
            found.append(f"{row} has risen from {count} to {new[row]} instructions")
    return found


def changes(old: Counts, new: Counts) -> str:
    rows = [
        [row, str(old[row]), str(count), f"{count / old[row] - 1:+.1%}"]
        for row, count in new.items()
        if row in old
    ]
    return table("Instructions per operation.", ["Row", "Recorded", "Now", "Change"], rows)

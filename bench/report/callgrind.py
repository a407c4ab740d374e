# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Instructions per operation, as callgrind counts them."""

import os
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .program import BenchError, Program, variant_of


@dataclass(frozen=True)
class Profile:
    functions: dict[str, float]  # of the provider and all that it calls, the dearest first
    harness: float

    @property
    def provider(self) -> float:
        return sum(self.functions.values())


def parse(lines: Iterable[str], operations: float) -> Profile:
    """Reads callgrind's output, which must have been written without compressed strings."""
    functions: Counter[str] = Counter()
    harness = 0
    in_harness, function = False, ""
    remaining = iter(lines)
    for line in remaining:
        key, _, value = line.rstrip().partition("=")
        if key == "ob":
            in_harness = value.endswith("/mana-bench")
        elif key == "fn":
            function = value
        elif key == "calls":
            # The next line holds the callee's total, which is counted with the callee.
            next(remaining)
        elif line[0] in "0123456789+-*":
            cost = int(line.split()[-1])
            if in_harness:
                harness += cost
            else:
                functions[function] += cost
    if not (harness and functions):
        raise BenchError("callgrind's output does not tell the provider from the harness")
    return Profile(
        {name: cost / operations for name, cost in functions.most_common()}, harness / operations
    )


def output_file(folder: Path, workload: str, subject: str) -> Path:
    return folder / f"callgrind.{workload}.{subject}"


def profile(program: Program, workload: str, subject: str, folder: Path) -> Profile:
    output = output_file(folder, workload, subject)
    valgrind = [
        "valgrind",
        "--quiet",
        "--tool=callgrind",
        "--instr-atstart=no",
        "--compress-strings=no",
        "--dump-instr=yes",
        "--callgrind-out-file=" + str(output).replace("%", "%%"),
    ]
    figures = program.run(subject, "callgrind", workload, variant_of(subject), under=valgrind)
    with output.open(errors="replace") as lines:
        return parse(lines, figures["operations"])


def profile_all(
    program: Program, cases: list[tuple[str, str]], folder: Path
) -> dict[tuple[str, str], Profile]:
    """Profiles each workload and subject. Load cannot change a count, so they run side by side."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        profiles = pool.map(lambda case: profile(program, case[0], case[1], folder), cases)
        return dict(zip(cases, profiles, strict=True))

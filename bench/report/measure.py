# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Takes every figure of the chosen rows."""

import os
import platform
import re
import sys
from pathlib import Path

from . import callgrind
from .program import LEGACY, MICROSOFT, Program, variant_of
from .results import LIFE_QPS, MEMORY_DEPTHS, Results


def _describe_machine(program: Program) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    return f"{processor}, {len(os.sched_getaffinity(0))} CPUs; compiler {program.compiler}"


def _step(text: str) -> None:
    print("==", text, file=sys.stderr)


def measure(program: Program, rows: set[str], rounds: int, folder: Path) -> Results:
    results = Results(_describe_machine(program), rounds, program.workloads)
    workloads = [workload for workload in program.workloads if workload.name in rows]

    def record(row: str, subject: str, *arguments: str) -> None:
        results.add(row, subject, program.run(subject, *arguments))

    # A round passes over every row, so each row's samples are spread over the whole run.
    for number in range(1, rounds + 1):
        _step(f"Times, round {number} of {rounds}")
        for workload in workloads:
            for subject in workload.subjects:
                record(workload.name, subject, "time", workload.name, variant_of(subject))
        if "life" in rows:
            for qps in LIFE_QPS:
                record(f"life-{qps}", LEGACY, "life", str(qps))

    _step("Counts")
    cases = [(w.name, subject) for w in workloads if w.counted for subject in w.subjects]
    for (row, subject), profile in callgrind.profile_all(program, cases, folder).items():
        results.add(row, subject, {"instructions": profile.provider, "harness": profile.harness})
        if subject in (MICROSOFT, LEGACY):
            record(row, subject, "doorbells", row, LEGACY)
    for subject in (MICROSOFT, LEGACY):
        for workload in workloads:
            if workload.threaded:
                record(workload.name, subject, "shared-lines")
        if "memory" in rows:
            for depth in MEMORY_DEPTHS:
                record(f"memory-{depth}", subject, "memory", str(depth))
    if "memory" in rows:
        record("srq-memory", LEGACY, "srq-memory")
    return results

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The commands behind scripts/bench, which builds what they need and checks its options."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path

from . import callgrind, counts, pages, tables, targets
from .measure import measure
from .program import LEGACY, BenchError, Comparison, Program

ROOT = Path(__file__).parent.parent.parent
SKIPPED = 77  # as CTest is told to read it


class UsageError(BenchError):
    pass


def _comparing_program(arguments: argparse.Namespace) -> Program:
    arguments.results.mkdir(parents=True, exist_ok=True)
    return Program(arguments.program, Comparison(arguments.reference, arguments.ours))


def _choose(what: str, name: str, known: list[str]) -> str:
    if name not in known:
        raise UsageError(f"unknown {what} '{name}'; choose from: {' '.join(known)}")
    return name


def _chosen_rows(program: Program, names: list[str]) -> set[str]:
    known = [*(workload.name for workload in program.workloads), "memory", "life"]
    rows = {_choose("row", name, ["main", *known]) for name in names or known}
    if "main" in rows:
        rows |= {workload.name for workload in program.workloads if workload.group == "main"}
    return rows


def report(arguments: argparse.Namespace, update: bool = False) -> int:
    program = _comparing_program(arguments)
    rows = _chosen_rows(program, arguments.operands)
    readme, performance = ROOT / "README.md", ROOT / "docs/performance.md"
    if update:
        # Only this needs matplotlib. What can fail does so before the minutes of measuring.
        from . import chart

        pages.check_markers(readme)
        pages.check_markers(performance)

    results = measure(program, rows, arguments.rounds, arguments.results)
    (arguments.results / "results.json").write_text(json.dumps(dataclasses.asdict(results)) + "\n")
    print(tables.figures(results) + targets.verdicts(results), end="")
    if update:
        chart.draw(results, performance.with_suffix(".svg"))
        pages.replace_figures(performance, tables.figures(results))
        pages.replace_figures(readme, tables.headline(results))
    return 0


def update_docs(arguments: argparse.Namespace) -> int:
    return report(arguments, update=True)


def profile(arguments: argparse.Namespace) -> int:
    program = _comparing_program(arguments)
    subjects = {w.name: w.subjects for w in program.workloads if not w.threaded}
    name, *rest = arguments.operands
    known = subjects[_choose("workload", name, list(subjects))]
    subject = _choose("variant", rest[0] if rest else LEGACY, known)

    result = callgrind.profile(program, name, subject, arguments.results)
    for function, count in result.functions.items():
        if round(count, 1):
            print(f"{count:8.1f}  {function:.90}")
    print(f"{result.provider:8.1f}  in all, and {result.harness:.1f} in the harness")
    output = callgrind.output_file(arguments.results, name, subject)
    print(f"For each line's share: callgrind_annotate --auto=yes {output}", file=sys.stderr)
    return 0


def check_counts(arguments: argparse.Namespace) -> int:
    program = Program(arguments.program)
    if obstacle := counts.obstacle(program):
        print(f"Skipped: {obstacle}.")
        return SKIPPED
    old, new = counts.recorded(), counts.take(program)
    print(counts.changes(old, new), end="", flush=True)
    if faults := counts.faults(old, new):
        advice = "If that is intended, run scripts/bench --update-counts."
        raise BenchError("\n".join(["the instruction counts differ:", *faults, advice]))
    return 0


def update_counts(arguments: argparse.Namespace) -> int:
    program = Program(arguments.program)
    if obstacle := counts.obstacle(program):
        raise BenchError(obstacle)
    old, new = counts.recorded(), counts.take(program)
    print(counts.changes(old, new), end="")
    counts.record(new)
    return 0


COMMANDS: dict[str, Callable[[argparse.Namespace], int]] = {
    "report": report,
    "update-docs": update_docs,
    "profile": profile,
    "check-counts": check_counts,
    "update-counts": update_counts,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.report", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="mana-bench")
    parser.add_argument("--reference", type=Path, help="an rdma-core with Microsoft's provider")
    parser.add_argument("--ours", type=Path, help="a build tree of our provider")
    parser.add_argument("--results", type=Path, help="the folder for samples and profiles")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("operands", nargs="*")
    arguments = parser.parse_args()
    try:
        return COMMANDS[arguments.command](arguments)
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


if __name__ == "__main__":
    sys.exit(main())

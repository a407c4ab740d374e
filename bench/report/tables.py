# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The figures as Markdown tables, which also read well in a terminal."""

from collections.abc import Sequence

from tabulate import tabulate

from .program import LEGACY, MICROSOFT, VARIANTS, Workload
from .results import LIFE_QPS, LIFE_STEPS, MEMORY_DEPTHS, Ratios, Results

HEADLINE_ROWS = {
    "write": "Post one WRITE and poll it",
    "write-list": "A WRITE in a list of 32",
    "target-io": "One I/O of an NVMe-oF target",
    "empty-poll": "Empty poll",
}


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Ends with an empty line. A table without rows is left out."""
    if not rows:
        return ""
    alignment = ["left"] + ["right"] * (len(header) - 1)
    cells = tabulate(rows, header, "pipe", disable_numparse=True, colalign=alignment)
    return f"{title}\n\n{cells}\n\n"


def _time_ratio(ratios: Ratios, digits: int = 2) -> list[str]:
    return [f"{ratios.median:.{digits}f}x", f"{ratios.lowest:.1f} to {ratios.highest:.1f}"]


def _both(results: Results, row: str, figure: str, form: str) -> str:
    return " / ".join(format(results.value(row, s, figure), form) for s in (MICROSOFT, LEGACY))


def _comparison_row(results: Results, workload: Workload) -> list[str]:
    row = workload.name
    cells = [workload.description, _both(results, row, "ns", "5.1f")]
    cells += _time_ratio(results.ratios(row, "ns"))
    if workload.threaded:
        return cells + [""] * 4
    return [
        *cells,
        _both(results, row, "instructions", "4.0f"),
        f"{results.ratios(row, 'instructions').median:.2f}x",
        _both(results, row, "doorbells", ".2f"),
        f"{results.value(row, LEGACY, 'harness'):.0f}",
    ]


def _comparison(results: Results) -> str:
    compared = [workload for workload in results.measured if workload.compared]
    rows = [_comparison_row(results, w) for w in compared if w in results.main]
    if results.has_all_main:
        time = _time_ratio(results.mean_ratios("ns"))
        instructions = f"{results.mean_ratios('instructions').median:.2f}x"
        rows.append(["**geometric mean**", "", *time, "", instructions, "", ""])
    rows += [_comparison_row(results, w) for w in compared if w not in results.main]
    return table(
        "The cost of one operation, as Microsoft's / libmana's. The range gives the lowest and\n"
        "the highest time ratio of a round. The last column has the benchmark's own instructions.",
        ["Workload", "ns", "Ratio", "Range", "Instructions", "Ratio", "Doorbells", "Harness"],
        rows,
    )


def _variants(results: Results) -> str:
    def cost(workload: Workload, variant: str) -> str:
        if variant not in workload.variants:
            return ""
        row = workload.name
        count = f"{results.value(row, variant, 'instructions'):.0f}" if workload.counted else "-"
        return f"{results.value(row, variant, 'ns'):.1f} / {count:>4}"

    return table(
        "libmana in each of its variants, as nanoseconds / instructions.",
        ["Workload", "Legacy", "Extended", "Thread domain"],
        [[w.description, *(cost(w, variant) for variant in VARIANTS)] for w in results.measured],
    )


def _memory(results: Results) -> str:
    rows = []
    for depth in MEMORY_DEPTHS:
        row = f"memory-{depth}"
        if row in results.samples:
            sizes = [_both(results, row, figure, ".0f") for figure in ("bytes", "read_ring_bytes")]
            rest = (f"{results.bytes_without_read_ring(depth, s):.0f}" for s in (MICROSOFT, LEGACY))
            rows.append([f"{depth:,}", *sizes, " / ".join(rest)])
    return table(
        "Bytes of memory for a QP with one SGE, as Microsoft's / libmana's.",
        ["Depth of each queue", "In all", "READ ring", "The rest"],
        rows,
    )


def _srq_memory(results: Results) -> str:
    if "srq-memory" not in results.samples:
        return ""
    total, staging = (results.value("srq-memory", LEGACY, f) for f in ("bytes", "staging_bytes"))
    return (
        f"A QP with an SRQ and UCX's defaults takes {total / 1024:.0f} KiB, "
        f"of which {staging / 1024:.0f} KiB are staging.\n\n"
    )


def _life(results: Results) -> str:
    rows = []
    if f"life-{LIFE_QPS[0]}" in results.samples:
        for figure, step in LIFE_STEPS.items():
            few, many = (results.value(f"life-{qps}", LEGACY, figure) for qps in LIFE_QPS)
            rows.append([step, f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}x"])
    return table(
        "Milliseconds that libmana and the simulated kernel take for all the QPs of one CQ.",
        ["Step", *(f"{qps:,} QPs" for qps in LIFE_QPS), "Growth"],
        rows,
    )


def figures(results: Results) -> str:
    heading = f"{results.machine}; medians of {results.rounds} rounds.\n\n"
    parts = (_comparison, _variants, _memory, _srq_memory, _life)
    return heading + "".join(part(results) for part in parts)


def headline(results: Results) -> str:
    """The README's table."""
    mean = _time_ratio(results.mean_ratios("ns"), digits=1)
    rows = [["Geometric mean of eight workloads", *mean, ""]]
    for row, label in HEADLINE_ROWS.items():
        time = _time_ratio(results.ratios(row, "ns"), digits=1)
        rows.append([label, *time, _both(results, row, "instructions", ".0f")])
    return table(
        f"The speed-up is Microsoft's time over libmana's, as the median and the range of "
        f"{results.rounds} rounds.",
        ["Workload", "Speed-up", "Range", "Instructions, Microsoft's / libmana's"],
        rows,
    )

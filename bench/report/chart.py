# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The times of the main workloads as a bar chart. The same figures give the same file."""

from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from .program import LEGACY, MICROSOFT
from .results import Results

STYLE = {
    "font.sans-serif": ["DejaVu Sans"],
    "svg.fonttype": "none",  # text stays text, which keeps the file small
    "svg.hashsalt": "libmana",  # ids would otherwise be random
    "ytick.left": False,
}
BAR_HEIGHT = 0.38


def draw(results: Results, path: Path) -> None:
    rows = [workload.name for workload in results.main]
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(figsize=(8.5, 4.4), layout="constrained")
        axes = figure.subplots()
        for subject, name, colour, shift in (
            (MICROSOFT, "Microsoft's provider", "#9aa0a6", -BAR_HEIGHT / 2),
            (LEGACY, "libmana", "#1a73e8", BAR_HEIGHT / 2),
        ):
            times = [results.value(row, subject, "ns") for row in rows]
            labels = [f"{time:.1f}" for time in times]
            if subject == LEGACY:
                for index, row in enumerate(rows):
                    labels[index] += f" ({results.ratios(row, 'ns').median:.1f}x as fast)"
            places = [index + shift for index in range(len(rows))]
            bars = axes.barh(places, times, BAR_HEIGHT, color=colour, label=name)
            axes.bar_label(bars, labels, padding=4, fontsize=9)
        axes.set_title("Nanoseconds of CPU time per operation", loc="left")
        axes.set_yticks(range(len(rows)), [workload.description for workload in results.main])
        axes.set(xticks=[], frame_on=False, ylim=(len(rows) - 0.5, -0.5), xmargin=0.1)
        axes.legend(loc="center right", frameon=False)
        figure.savefig(path, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))

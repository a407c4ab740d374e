# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The arithmetic of the benchmark's report, on figures that are made up."""

import pytest

from bench.report import callgrind, counts, pages
from bench.report.program import LEGACY, MICROSOFT, BenchError, Workload
from bench.report.results import Results

CALLGRIND_OUTPUT = """\
events: Ir

ob=/build/bin/mana-bench
fn=loop
0x10 0 30
cob=/build/lib/libmana.so.1
cfn=post
calls=10 0x20 0
+4 * 250
+5 * 10

ob=/build/lib/libmana.so.1
fn=post
0x20 0 150
-2 * 50

ob=/lib/libc.so.6
fn=memcpy
0x30 0 50

totals: 290
"""


def test_an_instruction_counts_once_for_the_provider_or_the_harness():
    profile = callgrind.parse(CALLGRIND_OUTPUT.splitlines(keepends=True), operations=10)
    assert profile == callgrind.Profile({"post": 20, "memcpy": 5}, harness=4)


def test_ratios_and_their_mean_are_taken_within_each_round():
    results = Results("", 3, [Workload(name, "main", "", [LEGACY]) for name in ("a", "b")])
    for row, rounds in {
        "a": [(20, 10), (80, 10), (90, 30)],
        "b": [(8, 1), (2, 1), (12, 1)],
    }.items():
        for theirs, ours in rounds:
            results.add(row, MICROSOFT, {"ns": theirs})
            results.add(row, LEGACY, {"ns": ours})
    ratios = results.ratios("a", "ns")
    assert (ratios.lowest, ratios.median, ratios.highest) == (2, 3, 8)
    assert results.mean_ratios("ns").by_round == pytest.approx([4, 4, 6])


def test_a_count_may_rise_by_a_tenth_and_every_row_needs_one():
    old = {"level": 100, "risen": 100, "fallen": 100, "gone": 100}
    new = {"level": 110, "risen": 110.1, "fallen": 50, "added": 1}
    assert [fault.split()[0] for fault in counts.faults(old, new)] == ["added", "risen", "gone"]


def test_new_figures_leave_the_rest_of_a_page_alone(scratch):
    page = scratch / "page.md"
    page.write_text(f"before\n{pages.START}old\n{pages.END}after\n")
    pages.replace_figures(page, "new\n")
    assert page.read_text() == f"before\n{pages.START}new\n{pages.END}after\n"

    page.write_text(f"{pages.START}no end\n")
    with pytest.raises(BenchError):
        pages.replace_figures(page, "new\n")
    assert page.read_text() == f"{pages.START}no end\n"

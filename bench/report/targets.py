# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the project aims at, beside what was measured. A miss is reported, and fails nothing."""

from collections.abc import Iterator

from .program import EXTENDED, LEGACY, MICROSOFT, THREAD_DOMAIN
from .results import LIFE_QPS, LIFE_STEPS, MEMORY_DEPTHS, Results
from .tables import table

# Microsoft's time over ours.
MEAN_SPEED_UP = 4.0
MEAN_SPEED_UP_IN_ANY_ROUND = 3.5
SPEED_UP_OF_ANY_ROW = 2.0
SPEED_UP = {"write-list": 5.0, "read-list": 5.0, "target-io": 4.0}

INSTRUCTIONS = {
    ("write", LEGACY): 234,
    ("write-spread", LEGACY): 233,
    ("write-list", LEGACY): 63,
    ("send-list", LEGACY): 99,
    ("read-list", LEGACY): 104,
    ("recv-list", LEGACY): 107,
    ("target-io", LEGACY): 520,
    ("empty-poll", LEGACY): 12,
    ("write-4-sges", LEGACY): 320,
    ("write-inline", LEGACY): 320,
    ("srq-target-io", LEGACY): 800,
    ("srq-list", LEGACY): 220,
    ("srq-list-spread", LEGACY): 220,
    ("empty-poll-ud", LEGACY): 20,
    ("write", THREAD_DOMAIN): 200,
    ("write-list", THREAD_DOMAIN): 70,
    ("send-list", THREAD_DOMAIN): 125,
    ("recv-list", THREAD_DOMAIN): 110,
    ("empty-poll", THREAD_DOMAIN): 15,
    ("fmr", EXTENDED): 1000,
}
# Idle QPs, and QPs that have left, should cost a poll nothing.
NO_DEARER_THAN = {
    "empty-poll-crowded": "empty-poll",
    "write-after-crowd": "write-small-cq",
    "srq-list-spread": "srq-list",
}

# A list's length and its doorbells: one for each ring that it uses, and one to ask for a CQE.
DOORBELLS = {"write-list": (32, 2), "read-list": (16, 3)}

MEMORY_OVER_MICROSOFTS = 1.25
LARGE_SRQ_RECEIVE_OVER_ITS_PARTS = 1.3  # which are its memcpy and a small receive
STAGING_KIB = 512
LIFE_GROWTH = 13.0  # with ten times as many QPs

Row = list[str]


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _factor_at_least(what: str, factor: float, bound: float) -> Row:
    return [what, f"at least {bound:.2f}x", f"{factor:.2f}x", _verdict(round(factor, 2) >= bound)]


def _factor_at_most(what: str, factor: float, bound: float) -> Row:
    return [what, f"at most {bound:.2f}x", f"{factor:.2f}x", _verdict(round(factor, 2) <= bound)]


def _count_at_most(what: str, count: float, bound: float) -> Row:
    return [what, f"at most {bound:.0f}", f"{count:.0f}", _verdict(round(count) <= round(bound))]


def _speed(results: Results) -> Iterator[Row]:
    if results.has_all_main:
        mean = results.mean_ratios("ns")
        yield _factor_at_least("speed: geometric mean", mean.median, MEAN_SPEED_UP)
        yield _factor_at_least("speed: its lowest round", mean.lowest, MEAN_SPEED_UP_IN_ANY_ROUND)
    for row in (workload.name for workload in results.measured if workload.compared):
        bound = SPEED_UP.get(row, SPEED_UP_OF_ANY_ROW)
        yield _factor_at_least(f"speed: {row}", results.ratios(row, "ns").median, bound)


def _instructions(results: Results) -> Iterator[Row]:
    for (row, variant), bound in INSTRUCTIONS.items():
        if row in results.samples:
            count = results.value(row, variant, "instructions")
            yield _count_at_most(f"instructions: {row}, {variant}", count, bound)
    for row, model in NO_DEARER_THAN.items():
        if row in results.samples and model in results.samples:
            count, models = (results.value(name, LEGACY, "instructions") for name in (row, model))
            yield _count_at_most(f"instructions: {row}, as {model}", count, models)


def _resources(results: Results) -> Iterator[Row]:
    for row, (length, bound) in DOORBELLS.items():
        if row in results.samples:
            count = results.value(row, LEGACY, "doorbells") * length
            yield _count_at_most(f"doorbells: {row}, for the whole list", count, bound)
    if "two-threads" in results.samples:
        theirs, ours = (
            results.value("two-threads", s, "shared_lines") for s in (MICROSOFT, LEGACY)
        )
        what = f"cache lines that both threads write (Microsoft's: {theirs:.0f})"
        yield _count_at_most(what, ours, 0)
    for depth in MEMORY_DEPTHS:
        if f"memory-{depth}" in results.samples:
            theirs, ours = (results.bytes_without_read_ring(depth, s) for s in (MICROSOFT, LEGACY))
            what = f"memory over Microsoft's at depth {depth:,}, READ ring aside"
            yield _factor_at_most(what, ours / theirs, MEMORY_OVER_MICROSOFTS)
    if f"life-{LIFE_QPS[0]}" in results.samples:
        few, many = (
            sum(results.value(f"life-{qps}", LEGACY, step) for step in LIFE_STEPS)
            for qps in LIFE_QPS
        )
        yield _factor_at_most("life: ten times as many QPs", many / few, LIFE_GROWTH)


def _shared_queues(results: Results) -> Iterator[Row]:
    rows = ("srq-8k", "memcpy-8k", "srq-list")
    if all(row in results.samples for row in rows):
        whole, copy, small = (results.value(row, LEGACY, "ns") for row in rows)
        what = "time: srq-8k over memcpy-8k and srq-list together"
        yield _factor_at_most(what, whole / (copy + small), LARGE_SRQ_RECEIVE_OVER_ITS_PARTS)
    if "srq-memory" in results.samples:
        staging = results.value("srq-memory", LEGACY, "staging_bytes")
        yield _count_at_most("KiB of staging, with UCX's defaults", staging / 1024, STAGING_KIB)


def verdicts(results: Results) -> str:
    rows = [
        *_speed(results),
        *_instructions(results),
        *_resources(results),
        *_shared_queues(results),
    ]
    return table("Targets.", ["What", "Target", "Measured", "Verdict"], rows)

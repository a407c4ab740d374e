# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The figures of one run of the benchmark, and the statistics that the report takes of them."""

from dataclasses import dataclass, field
from statistics import geometric_mean, median

from .program import LEGACY, MICROSOFT, Workload

MEMORY_DEPTHS = (16, 1024)
LIFE_QPS = (1000, 10_000)
LIFE_STEPS = {
    "create_ms": "create, connect, post a send and a receive",
    "flush_ms": "move to ERR, poll the flushes",
    "destroy_ms": "destroy",
}


@dataclass(frozen=True)
class Ratios:
    """Microsoft's figure over ours, one for each round."""

    by_round: list[float]

    @property
    def median(self) -> float:
        return median(self.by_round)

    @property
    def lowest(self) -> float:
        return min(self.by_round)

    @property
    def highest(self) -> float:
        return max(self.by_round)


@dataclass
class Results:
    machine: str
    rounds: int
    workloads: list[Workload]  # all that there are, measured or not
    # By row, subject and figure. A time has one sample for each round, and a count has only one.
    samples: dict[str, dict[str, dict[str, list[float]]]] = field(default_factory=dict)

    def add(self, row: str, subject: str, figures: dict[str, float]) -> None:
        known = self.samples.setdefault(row, {}).setdefault(subject, {})
        for figure, value in figures.items():
            known.setdefault(figure, []).append(value)

    def value(self, row: str, subject: str, figure: str) -> float:
        return median(self.samples[row][subject][figure])

    def ratios(self, row: str, figure: str) -> Ratios:
        """Divides within each round, so that a slow spell of the machine hits both sides."""
        theirs, ours = (self.samples[row][subject][figure] for subject in (MICROSOFT, LEGACY))
        return Ratios([a / b for a, b in zip(theirs, ours, strict=True)])

    def mean_ratios(self, figure: str) -> Ratios:
        """The geometric mean over the main workloads, in each round."""
        rows = [self.ratios(workload.name, figure).by_round for workload in self.main]
        return Ratios([geometric_mean(one_round) for one_round in zip(*rows, strict=True)])

    def bytes_without_read_ring(self, depth: int, subject: str) -> float:
        row = f"memory-{depth}"
        return self.value(row, subject, "bytes") - self.value(row, subject, "read_ring_bytes")

    @property
    def measured(self) -> list[Workload]:
        return [workload for workload in self.workloads if workload.name in self.samples]

    @property
    def main(self) -> list[Workload]:
        return [workload for workload in self.workloads if workload.group == "main"]

    @property
    def has_all_main(self) -> bool:
        return all(workload.name in self.samples for workload in self.main)

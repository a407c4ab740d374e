# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The parts of the documentation that hold figures."""

from pathlib import Path

from .program import BenchError

START = "<!-- scripts/bench: start -->\n"
END = "<!-- scripts/bench: end -->\n"


def _around_figures(page: Path) -> tuple[str, str]:
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise BenchError(f"{page} needs the line {START.strip()} and then {END.strip()}")
    return before, after


def check_markers(page: Path) -> None:
    _around_figures(page)


def replace_figures(page: Path, text: str) -> None:
    before, after = _around_figures(page)
    page.write_text(before + START + text + END + after, encoding="utf-8")

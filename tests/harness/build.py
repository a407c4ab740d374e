# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The build tree under test, which MANA_BUILD names, and the programs in it."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MANA_BUILD", SOURCE / "build/dev")).resolve()
SIM = BUILD / "bin/mana-sim"
CHECK = BUILD / "bin/mana-check"
ACTOR = BUILD / "tests/bin/sim_actor"
# What the scripts have downloaded.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "libmana"


def setting(name: str) -> str:
    """Returns one of the CMake variables that cmake/testing.cmake passes on."""
    lines = (BUILD / "tests/settings").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines)[name]

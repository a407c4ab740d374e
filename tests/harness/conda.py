# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The environments with conda-forge's MPI and UCX."""

import os
import re
from pathlib import Path

from harness.build import CACHE
from harness.processes import missing


def conda_prefix(name: str) -> Path:
    """Returns the environment that the user has named, or else the one that scripts/test makes."""
    variable = f"MANA_{re.sub('[-.]', '_', name).upper()}_PREFIX"
    prefix = Path(os.environ.get(variable) or CACHE / name)
    if not (prefix / "bin").is_dir():
        missing(
            f"conda-forge's {name} is not in {prefix}: name its absolute path in {variable}, or "
            "run scripts/test --full with micromamba on PATH"
        )
    return prefix

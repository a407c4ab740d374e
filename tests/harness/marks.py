# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Choosing which of a test's cases plain `scripts/test` runs."""

from typing import Any

import pytest


def full(*values: Any) -> Any:
    """Returns a case for `parametrize` that is left to `scripts/test --full`."""
    return pytest.param(*values, marks=pytest.mark.full)

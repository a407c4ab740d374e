# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every case here starts a fabric and real programs, so a second profile is mostly `full`."""

import pytest

from harness.marks import full


@pytest.fixture(params=["legacy", full("extended")])
def profile(request):
    return request.param

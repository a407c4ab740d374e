# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A boot is the dearest part of these tests, so those that leave a guest as it was share two."""

from contextlib import ExitStack

import pytest

from harness.guests import booted


@pytest.fixture(scope="session")
def shared_guests():
    with booted(hosts=2) as both:
        yield both


@pytest.fixture
def guests(shared_guests):
    """Two guests on one wire, with Debian's newest kernel."""
    with shared_guests.in_use() as both:
        yield both


@pytest.fixture
def guest(guests):
    return guests[0]


@pytest.fixture
def boot(scratch):
    """Boots guests for this test alone: `[guest] = boot(kernel="6.12")`, with Settings' fields."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            stack.enter_context(booted(**settings)).in_use()
        )

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""gdb and AddressSanitizer, which both have their own plans for SIGSEGV."""

import pytest

from harness.build import ACTOR, SIM
from harness.processes import need, run


def debug(acts):
    need("gdb")
    gdb = r"gdb -nx -batch -iex 'set auto-solib-add off' -ex run -ex backtrace -ex 'echo done\n'"
    # LeakSanitizer cannot work in a process that is being traced.
    return run(SIM, "run --strict --", gdb, "--args", ACTOR, acts, ASAN_OPTIONS="detect_leaks=0")


def test_gdb_passes_over_doorbells():
    debug("write write").says("^write: ok", "exited normally")


def test_gdb_stops_at_a_real_fault():
    debug("write fault").says("^write: ok", r"\(signal SIGSEGV\)", "^#0 .*touch_forbidden_page")


def test_addresssanitizer_still_finds_bugs(monkeypatch):
    if b"__asan_init" not in ACTOR.read_bytes():
        pytest.skip("built with another sanitizer")
    monkeypatch.setenv("ASAN_OPTIONS", "symbolize=0")
    actor = [SIM, "run", "--strict", "--", ACTOR]
    run(actor, "write").never_says("Sanitizer")
    run(actor, "write overrun", status=1).says("AddressSanitizer: heap-buffer-overflow")
    run(actor, "write fault", status=1).says("^write: ok", "AddressSanitizer: SEGV")

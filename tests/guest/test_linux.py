# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""libmana on Linux's own mana_ib."""

import pytest

from harness.check import named
from harness.processes import sh

pytestmark = pytest.mark.full

CHECK = "mana-check --timeout 60 --json"
BASICS = {"send", "write", "read", "wake-up", "flush", "remote-error"}
ORDINARY_USER = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
# GID 0 is link-local.
SUITE = {"MANA_TEST_PROFILE": "linux-7.3", "MANA_TEST_GID_INDEX": 1}


def passes(guest, *command, **env):
    """Runs a GoogleTest program, which would also succeed if its filter matched nothing."""
    return guest.run(*command, **SUITE, **env).says(r"^\[  PASSED  \] [1-9]")


def test_mana_check(guest):
    result = guest.run(CHECK).json()
    assert BASICS | {"uc"} <= set(named(result, "passed"))


def test_mana_check_on_linux_6_12(boot):
    [guest] = boot(kernel="6.12")
    guest.run("uname -r").says(r"^6\.12\.")
    assert set(named(guest.run(CHECK).json(), "passed")) >= BASICS


def test_contract(guest):
    passes(guest, "contract_test --gtest_brief=1 --gtest_filter=-*.Full_*")


def test_pages_and_processes(guest):
    guest.run("sysctl vm.nr_hugepages=4")
    passes(guest, "linux_test --gtest_filter=Linux.*")
    guest.run("cat /proc/meminfo").says(r"^HugePages_Free: +4$")


def test_an_ordinary_user_with_debians_limit_on_locked_memory(guest):
    limit = f"prlimit --memlock={8 << 20}"
    passes(guest, limit, ORDINARY_USER, "linux_test --gtest_filter=Limited.*")


def test_a_warning_would_end_the_guest(guest):
    """No program can make a sound kernel warn, so this checks the settings."""
    for setting in "panic_on_warn", "panic_on_oops", "hung_task_panic":
        guest.run(f"sysctl -n kernel.{setting}").says("^1$")


def test_unbinding_under_traffic(boot):
    [guest] = boot()
    function = guest.run(sh("basename $(realpath /sys/class/net/eth0/device)")).stdout.strip()
    passes(guest, "linux_test --gtest_filter=Unbinding.*", RDMAV_ALLOW_DISASSOC_DESTROY=1)

    guest.run(sh('echo "$1" > /sys/bus/pci/drivers/mana/bind'), function)
    guest.run(f"ip address add {guest.address}/24 dev eth0")
    guest.run("ip link set eth0 up")
    guest.run(sh("until ibv_devinfo -v | grep -q '::ffff:'; do sleep 0.1; done"))
    assert named(guest.run(CHECK, "--only write").json(), "passed") == ["write"]

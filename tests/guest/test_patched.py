# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Linux's mana_ib with the addition in linux/: fast registration and UD from userspace."""

import re
from contextlib import contextmanager

import pytest

from guest.module import ADDITION, Toolchain
from guest.system import Cache
from harness.check import named
from harness.guests import booted
from harness.probe import ask, differences
from harness.processes import run, sh
from harness.rxe import rxe_in

pytestmark = pytest.mark.full

# GID 0 is link-local.
SUITE = {"MANA_TEST_PROFILE": "proposed", "MANA_TEST_GID_INDEX": 1}
FMR_TESTS = "contract_sim_test --gtest_filter=*Fmr*:Registration.*:-*.Full_*:FmrLog.*"
AVAILABILITY = "contract_sim_test --gtest_filter=FmrAvailability.*"
WITHOUT_RAWIO = "setpriv --bounding-set=-sys_rawio"
# The lines of kernel_probe in which each entry point would succeed.
FMR_ENTRIES = ("FMR PD", "FMR in a plain PD", "pages of a plain PD's MR")
UD_ENTRIES = ("UD QP", "AH")
QUERY = "FMR query on the RDMA device"


@pytest.fixture(scope="module")
def patched_guests():
    with booted(is_patched=True) as one:
        yield one


@pytest.fixture
def guest(patched_guests):
    with patched_guests.in_use() as [only]:
        yield only


def passes(guest, *command, **env):
    """Runs a GoogleTest program, of which something must run and nothing be skipped."""
    job = guest.run(*command, "--gtest_brief=1", **SUITE | env)
    return job.says(r"^\[  PASSED  \] [1-9]").never_says("SKIPPED")


def answers(guest, *entries, launcher=""):
    """Returns the set of what the kernel says to these commands, which bypass the provider."""
    lines = ask(guest, guest.address, "proposed", launcher)
    said = dict(line.split(": ", 1) for line in lines)
    return {said[entry] for entry in entries}


def load(guest, *options):
    """Unloads mana_ib, checks that nothing stays pinned, and loads it with modprobe's options."""
    guest.run(sh("! test -e /sys/module/mana_ib || rmmod mana_ib"))
    guest.run("sysctl vm.stat_refresh=1")
    pins = guest.run("grep nr_foll_pin_ /proc/vmstat").stdout.split()
    assert pins[1] == pins[3], pins
    guest.run("modprobe mana_ib", *options)
    guest.run(sh("until ibv_devinfo -v -d mana_0 | grep -q '::ffff:'; do sleep 0.1; done"))


@contextmanager
def loaded_with(guest, *options):
    load(guest, *options)
    try:
        yield
    finally:
        load(guest)


def test_the_kernels_checkers_find_nothing():
    toolchain = Toolchain(Cache().system("newest").release)
    sources = sorted(ADDITION.glob("*.[ch]"))
    checkpatch = ["perl", toolchain.source / "scripts/checkpatch.pl", "--no-tree", "--strict"]
    run(checkpatch, "--file", sources)
    run(checkpatch, "--no-signoff", sorted(ADDITION.glob("*.patch")))

    log = (toolchain.module() / "build.log").read_text()
    compiled = re.findall(r"CC \[M\] +(\w+)\.o", log)
    assert "user_fmr" in compiled and all(re.search(rf"CHECK +{c}\.c", log) for c in compiled)
    # After an error in any file, sparse would keep its warnings to itself.
    names = "|".join(re.escape(source.name) for source in sources)
    assert not re.search(rf"error:|({names}):\d+", log), log


def test_the_example(guest):
    guest.run("fast_register").says("^the data is right", "^the old key is dead")


def test_mana_check_skips_nothing(guest):
    result = guest.run("mana-check --timeout 120 --json").json()
    assert {"fast-registration", "mmq-order", "ud-send"} <= set(named(result, "passed"))
    assert not named(result, "skipped")


def test_the_contract_for_fmrs_with_200_drains(guest):
    passes(guest, FMR_TESTS)


def test_ten_thousand_rounds_of_krping(guest):
    passes(guest, "contract_sim_test --gtest_filter=FmrPing.Full_TenThousandRounds")


def test_the_contract_for_ud_on_the_adapter(guest):
    """UD over UDP would pass too, so the adapter's counter has to show the datagrams."""
    before = guest.counter("rx_packets")
    passes(guest, "contract_test --gtest_filter=Ud.*:UdAlone.*")
    assert guest.counter("rx_packets") >= before + 1000


def test_rxe_uses_a_key_and_invalidates_it(guest):
    with rxe_in(guest):
        passes(guest, "patched_test --gtest_filter=*RxeAccess*")


@pytest.mark.parametrize("how", ["AKill", "UnbindingTheDevice", "UnloadingTheModule"])
def test_fmrs_die_before_pages_are_unpinned(guest, how):
    with rxe_in(guest):
        passes(guest, f"patched_test --gtest_filter=Ending.By{how}")
    load(guest)


@pytest.mark.parametrize("launcher", [WITHOUT_RAWIO, "unshare --map-root-user"])
def test_without_the_capability(guest, launcher):
    assert answers(guest, *FMR_ENTRIES, launcher=launcher) == {"EPERM"}
    assert answers(guest, QUERY, *UD_ENTRIES, launcher=launcher) == {"ok"}
    passes(guest, launcher, AVAILABILITY, MANA_TEST_UNPRIVILEGED=1)


def test_without_the_parameter(guest):
    with loaded_with(guest, "user_fmr=0"):
        assert answers(guest, QUERY, *FMR_ENTRIES, *UD_ENTRIES) == {"EOPNOTSUPP"}
        passes(guest, AVAILABILITY, MANA_TEST_PROFILE="extended")


def test_on_the_stock_module(guest):
    with loaded_with(guest, "--ignore-install"):
        assert answers(guest, "FMR PD", *UD_ENTRIES) == {"EOPNOTSUPP"}
        passes(guest, AVAILABILITY, MANA_TEST_PROFILE="linux-7.3")
        guest.run("fast_register", status=77).says("lacks the proposed interface")


def comparable(lines):
    """The profile has a second port, and lists the RDMA device first to spare its users a name."""
    kept = [line for line in lines if not line.startswith(("RDMA ports:", "order of the devices:"))]
    kept = [line for line in kept if not re.search(r"uverbs[01]\b", line)]
    return sorted(kept, key=lambda line: "manae_0" in line)


def test_the_profile_proposed_answers_as_linux_does(guest, network, fabric):
    address = network.add_ethernet(guest.address)
    with fabric("proposed") as simulated:
        model = ask(simulated, address) + ask(simulated, address, "proposed")
    linux = ask(guest, guest.address) + ask(guest, guest.address, "proposed")
    with fabric("proposed", "--unprivileged") as simulated:
        model += ask(simulated, address, "proposed")
    linux += ask(guest, guest.address, "proposed", WITHOUT_RAWIO)
    found = differences(comparable(linux), comparable(model))
    assert not found, found


def test_behind_an_iommu_and_then_under_lockdown(boot):
    [guest] = boot(is_patched=True, has_iommu=True)
    guest.run("cat /sys/class/infiniband/mana_0/device/iommu_group/type").says("^DMA$")
    guest.run("fast_register").says("^the data is right")
    passes(guest, FMR_TESTS)

    guest.run("mount -t securityfs securityfs /sys/kernel/security")
    guest.run(sh("echo integrity > /sys/kernel/security/lockdown"))
    assert answers(guest, *FMR_ENTRIES) == {"EPERM"}

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Users, namespaces, the host's network, and programs that misbehave."""

import os
from pathlib import Path

import pytest

from harness.build import ACTOR, BUILD, SIM
from harness.fabric import DEVICE, ETHERNET_DEVICE, qps, status
from harness.network import WITH_LOOPBACK, unshare
from harness.processes import eventually, has_slept, run, sh, start_paused

SYSFS = f"/sys/class/infiniband/{DEVICE}"


@pytest.fixture
def plain_user(scratch):
    """The prefix for a user without privileges, and a mana-sim and an actor within their reach."""
    if os.geteuid() != 0:
        return "", SIM, ACTOR
    run("mkdir bin lib")
    run("cp", SIM, ACTOR, "bin")
    run("cp -a", list(BUILD.glob("lib/libmana*.so*")), "lib")
    run("chmod -R a+rwX .")
    as_user = "setpriv --reuid 65534 --regid 65534 --clear-groups"
    return as_user, scratch / "bin/mana-sim", scratch / "bin/sim_actor"


def test_a_user_without_privileges_has_the_device(plain_user):
    as_user, sim, actor = plain_user
    run(as_user, sim, "run --strict --", actor, "write").says("^write: ok")


def test_programs_in_separate_namespaces_share_a_fabric(plain_user):
    """The daemon sits in one user namespace, and may not reach into the other by pid or /proc."""
    as_user, sim, actor = plain_user
    first = start_paused(as_user, unshare(), WITH_LOOPBACK, sim, "run --", actor, "pause")
    script = sh('"$1" write && "$2" status')
    second = run(as_user, unshare(), sim, "run --strict --", script, actor, sim)
    second.says("^write: ok", "^context of process")
    first.finish()


def test_a_directory_that_is_not_private_is_refused(scratch):
    directory = Path(run(SIM, "run -- printenv MANA_SIM_FABRIC_DIR").stdout.strip())
    run("mkdir -m 777", directory)
    (directory / "theirs").touch()
    run(SIM, "run -- true", status=125).says("is not private to this user")
    assert (directory / "theirs").exists()
    run("rm -r", directory)

    directory.symlink_to(scratch)
    run(SIM, "run -- true", status=125)
    directory.unlink()


def test_the_daemon_is_private_and_opens_no_port():
    script = """ip link set lo up; "$1" write
        stat -c "mode %a" "$MANA_SIM_FABRIC_DIR"; ss -Htuwan | wc -l"""
    run(unshare(), SIM, "run --", sh(script), ACTOR).says("^write: ok", "^mode 700$", "^0$")


def test_gids_follow_the_hosts_addresses():
    script = f"""set -e
        gids() {{ echo "$1" $(cat {SYSFS}/ports/1/gids/*); }}
        ip link set lo up
        gids before
        ip address add 10.9.8.7/32 dev lo
        gids added
        ip address del 10.9.8.7/32 dev lo
        gids removed"""
    gids = run(unshare(), SIM, "run --", sh(script))
    gids.says("^before .*ffff:7f00:0001", "^added .*ffff:0a09:0807")
    gids.never_says("^(before|removed) .*0a09:0807")


def test_ordinary_tools_see_the_devices_files():
    files = f"/dev/infiniband/uverbs0 /sys/class/infiniband/ {SYSFS}/device/net/"
    listing = run(SIM, "run -- ls -l", files).never_says("^ls:")
    listing.says("^crw.* /dev/infiniband/uverbs0", f" {DEVICE} -> ", f" {ETHERNET_DEVICE} -> ")
    run(SIM, f"run -- realpath -e {SYSFS}/device/vendor").says("^/sys/devices/pci.*/vendor$")
    run(SIM, "run --profile extended --", sh(f"cd {SYSFS}; echo ports/*")).says("^ports/1 ports/2$")


def test_a_misbehaving_program_harms_nobody_else():
    victim = start_paused(SIM, "run --strict --", ACTOR, "target pause untouched write")
    daemon = status()["daemon_pid"]
    mischief = "foreign-key ring-every-queue random-calls babble shut-down pause"
    rogue = start_paused(SIM, "run --", ACTOR, mischief, FOREIGN_MEMORY=victim.value("target"))
    rogue.says("^foreign-key: remote access error, local protection error")
    rogue.says("^random-calls: turned away", "^babble: turned away")
    eventually(lambda: has_slept(daemon))
    rogue.process.terminate()
    rogue.finish(status=None)
    assert [qp["state"] for qp in qps()] == ["RTS", "RTS"]
    victim.finish().says("^untouched: yes", "^write: ok").never_says("mana-sim")

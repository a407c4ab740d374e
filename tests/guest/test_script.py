# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What scripts/guest promises, whatever its command or its guest does."""

import signal
import sys
from pathlib import Path

import psutil
import pytest

from guest.common import GuestError
from guest.system import newest_release
from harness.build import BUILD, SOURCE
from harness.processes import eventually, has_ended, run, sh, start, words

pytestmark = pytest.mark.full

GUEST = words(SOURCE / "scripts/guest", "--build", BUILD)
FAILED = 125


@pytest.fixture(autouse=True)
def temporary(scratch, monkeypatch):
    """The script's temporary folder. QEMU would split a list at its comma."""
    folder = scratch / "a, b"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    shared = psutil.Process().children()
    yield folder
    assert not list(folder.iterdir())
    assert all(has_ended(child.pid) for child in psutil.Process().children() if child not in shared)


def test_the_command_has_its_arguments_streams_and_status(scratch):
    shared = scratch / "it's $HOME, *"
    shared.mkdir()
    (shared / "file").write_text("shared\n")
    arguments = ["two words", "", "$(reboot)", "'\"\\", "a\nb", "*", "--help", "--", "ü"]
    script = """cat "$1/file" - && ! touch "$1/new" && shift && printf '[%s]' "$PWD" "$@"
        ls -m /sys/class/net > /dev/stderr; sleep 999 & exit 42"""
    job = start(GUEST, "--log log --share", shared, "--", sh(script), shared, arguments)
    job.send("typed\n").finish(42).says("^guest: Booting Linux", "Read-only", "^eth0, eth1, lo$")
    assert job.stdout == "shared\ntyped\n" + "".join(f"[{word}]" for word in [SOURCE, *arguments])
    assert "Power down" in Path("log").read_text()


def test_of_two_guests_the_one_that_fails_ends_both():
    script = """echo "$MANA_GUEST_ADDRESS $MANA_GUEST_PEER ${RDMAV_DRIVERS-system}"
        test "$MANA_GUEST" = 2 || { busybox nc -l -p 5000; exec sleep infinity; }
        until busybox nc "$MANA_GUEST_PEER" 5000; do sleep 1; done; no-such-program"""
    job = run(GUEST, "--hosts 2 --provider system --", sh(script), status=127)
    job.says("^1: 192.0.2.1 192.0.2.2 system$", "^2: 192.0.2.2 192.0.2.1 system$")
    job.says("^2: .*no-such-program: not found")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_an_interruption_leaves_nothing(number):
    job = start("env --default-signal", GUEST, "-- sleep infinity")
    job.until(lambda: children_once_qemu_runs(job))
    job.process.send_signal(number)
    job.finish(128 + number).never_says("Traceback")


def test_qemu_and_the_device_do_not_outlive_a_kill(scratch):
    job = start(GUEST, "-- sleep infinity", TMPDIR=scratch)
    children = job.until(lambda: children_once_qemu_runs(job))
    job.process.kill()
    eventually(lambda: all(has_ended(child.pid) for child in children))


def children_once_qemu_runs(job):
    # The script also runs short commands, and process_iter() skips those that end meanwhile.
    children = [p for p in psutil.process_iter(["ppid", "cmdline"]) if p.info["ppid"] == job.pid]
    return children if any("-machine" in (p.info["cmdline"] or []) for p in children) else None


def test_a_program_does_not_start_if_the_script_was_killed_meanwhile(scratch):
    slow_setpriv = scratch / "setpriv"
    slow_setpriv.write_text('#!/bin/sh\necho $$ waiting; read _; PATH=/usr/bin exec setpriv "$@"\n')
    slow_setpriv.chmod(0o755)
    script = """if True:
        import sys, guest.common
        with guest.common.running(["echo", "started"], stdin=None, env={"PATH": sys.argv[1]}) as p:
            p.wait()"""
    job = start([sys.executable, "-Bc", script, scratch], PYTHONPATH=SOURCE / "scripts/lib")
    child = int(job.until_it_says(r"^(\d+) waiting$")[1])
    job.process.kill()
    job.process.wait()
    job.finish(128 + signal.SIGKILL)
    eventually(lambda: has_ended(child))
    assert job.output == f"{child} waiting\n"


def test_a_panic_shows_the_console():
    job = run(GUEST, "--", sh("echo c > /proc/sysrq-trigger"), status=FAILED)
    job.says("Kernel panic .* sysrq triggered crash", "Guest 1 failed: the kernel panicked")


def test_a_hang_shows_the_console():
    job = run(GUEST, "--patience 20 -- busybox halt -f", status=FAILED)
    job.says("System halted", "Guest 1 failed: it hangs")


def test_a_violation_fails_a_command_that_succeeded():
    rings_for_no_queue = """if True:
        import ctypes, mmap, os, struct
        file, response = os.open("/dev/infiniband/uverbs0", os.O_RDWR), ctypes.c_uint64()
        os.write(file, struct.pack("IHHQ", 0, 4, 2, ctypes.addressof(response)))  # GET_CONTEXT
        ctypes.c_uint64.from_buffer(mmap.mmap(file, 4096)).value = 0xABCDE0"""
    run(GUEST, "-- python3 -c", [rings_for_no_queue], status=123).says("PROTOCOL VIOLATION")


def test_a_refused_option_of_the_device_is_explained():
    run(GUEST, "--device-option=--loss=much -- true", status=FAILED).says("--loss.*much")


def test_an_archive_without_the_packages_is_named(scratch):
    cache = scratch / "cache"
    mirror = f"file:{scratch}/nothing"
    job = run(GUEST, "-- true", status=FAILED, XDG_CACHE_HOME=cache, DEBIAN_MIRROR=mirror)
    job.says("could not read Debian's lists of packages", f"E: .*{mirror}")
    assert [path.name for path in (cache / "libmana/guest").iterdir()] == ["lock"]


@pytest.mark.parametrize(
    "line",
    ["true", "--", "--hosts 3 -- true", "--kernel ../x -- true", "--share none -- true",
     "--share / -- true", "--memory 0 -- true", "--provider theirs -- true"],
)  # fmt: skip
def test_a_bad_command_line_is_refused(line):
    run(GUEST, line, status=2).says("error: ")


def test_the_kernel_is_chosen_by_its_numbers():
    kinds = "image-6.12.9", "image-6.12.117", "image-6.1.200", "modules-7.3.8", "modules-7.10.1"
    packages = [f"linux-{kind}+deb13-amd64" for kind in kinds]
    packages += ["linux-modules-8.0.1+deb13-cloud-amd64", "linux-image-amd64"]
    for wanted, chosen in ("newest", "7.10.1"), ("6.12", "6.12.117"), ("6.1", "6.1.200"):
        assert newest_release(packages, wanted) == f"{chosen}+deb13-amd64"
    with pytest.raises(GuestError, match=r"Linux 7\.1\. It has 6\.1, 6\.12, 7\.3, 7\.10\."):
        newest_release(packages, "7.1")

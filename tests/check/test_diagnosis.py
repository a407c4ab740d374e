# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The causes of trouble that mana-check names."""

import os
import re
from pathlib import Path

import pytest

from harness.build import BUILD, CHECK, SIM
from harness.check import PATIENT_CHECK, named, problems, report
from harness.fabric import ETHERNET_DEVICE, UDEV_NAMES, on_microsoft, reference_prefix
from harness.network import unshare
from harness.processes import run, sh, words

# The survey creates a UD QP, which takes a UDP port.
pytestmark = pytest.mark.usefixtures("network")

KERNEL = os.uname().release
IB_CORE = "kernel/drivers/infiniband/core/ib_core.ko.zst"
MANA_IB = "kernel/drivers/infiniband/hw/mana/mana_ib.ko.zst"


def finds(problem, cure, *command, **env):
    result = report(*command, status=1, **env)
    assert not result["good"] and result["checks"] == []
    assert set(problems(result)) == {problem}
    assert cure in result["problems"][0]["cure"]
    return result


def check_after(event):
    script = sh('"$1" inject "$2" && shift 2 && exec "$@"')
    return words(SIM, "run --", script, SIM, event, PATIENT_CHECK)


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text + "\n")


@pytest.fixture
def check():
    """Runs mana-check without privilege, in a root that the test fills with put()."""
    run("mkdir sys dev proc etc run lib usr usr/lib host")
    # The machine lends its programs and libraries, but none of its modules or their settings.
    for folder in Path("/"), Path("/lib"), Path("/usr"), Path("/usr/lib"):
        for entry in folder.iterdir():
            link = entry.relative_to("/")
            if not os.path.lexists(link) and entry.name not in ("boot", "modules", "modprobe.d"):
                link.symlink_to(f"/host{entry.resolve()}")
    script = """mount --rbind / host &&
        exec chroot . setpriv --bounding-set -all --inh-caps -all "$@" """
    return words(unshare("--net --mount"), sh(script), PATIENT_CHECK)


@pytest.fixture
def modules():
    """Gives that root an adapter and a kernel that has its driver, and returns modules.dep."""
    put("sys/bus/pci/devices/a/vendor", "0x1414")
    put("sys/bus/pci/devices/a/device", "0x00ba")
    path = f"lib/modules/{KERNEL}/modules.dep"
    put(path, f"{IB_CORE}:\n{MANA_IB}: {IB_CORE}")
    return path


def test_each_missing_layer_is_named(check):
    finds("no-device", "mana-sim run", check)

    # Another of Microsoft's PCI devices, and another vendor's RDMA device.
    put("sys/bus/pci/devices/a/vendor", "0x1414")
    put("sys/bus/pci/devices/a/device", "0x5353")
    put("sys/class/infiniband/mlx5_0/device/vendor", "0x15b3")
    finds("no-device", "accelerated networking", check)

    put("sys/bus/pci/devices/a/device", "0x00ba")
    finds("no-kernel-driver", "modprobe mana_ib", check)

    put("sys/class/infiniband/renamed0/device/vendor", "0x1414")
    finds("no-uverbs", "modprobe ib_uverbs", check)

    put("sys/class/infiniband_verbs/uverbs3/ibdev", "renamed0")
    finds("no-device-node", "container", check)

    put("dev/infiniband/uverbs3", "")
    Path("dev/infiniband/uverbs3").chmod(0)
    finds("no-permission", "udev", check)

    Path("dev/infiniband/uverbs3").chmod(0o600)
    finds("no-provider", "libibverbs.d", check)


def test_a_blacklist_is_found_where_it_is(check, modules):
    put("etc/modprobe.d/other.conf", "# blacklist mana_ib\nblacklist mana_ib2\noptions mana_ib a=1")
    put("etc/modprobe.d/old.conf.disabled", "blacklist mana_ib")
    put("proc/cmdline", "quiet modprobe.blacklist=nouveau mana_ib.dyndbg=+p")
    finds("no-kernel-driver", "modprobe mana_ib", check)

    for rule in "blacklist mana_ib", " blacklist\tmana-ib", "install mana_ib /bin/false":
        put("usr/lib/modprobe.d/hpc.conf", f"blacklist nouveau\n{rule}")
        finds("driver-blacklisted", "from /usr/lib/modprobe.d/hpc.conf,", check)
    put("etc/modprobe.d/hpc.conf", "# This hides the other.")
    finds("no-kernel-driver", "modprobe mana_ib", check)

    for option in "modprobe.blacklist=nouveau,mana_ib quiet", "module_blacklist=mana_ib":
        put("proc/cmdline", f"ro {option}")
        finds("driver-blacklisted", "boot loader", check)
    put("sys/module/mana_ib/initstate", "live")
    finds("no-kernel-driver", "is loaded", check)


def test_a_kernel_without_the_driver(check, modules):
    put(modules, f"{IB_CORE}:")
    put(f"boot/config-{KERNEL}", "# CONFIG_MANA_INFINIBAND is not set")
    finds("driver-missing", "CONFIG_MANA_INFINIBAND", check)
    put(f"boot/config-{KERNEL}", "CONFIG_MANA_INFINIBAND=m")
    finds("driver-missing", f"linux-modules-extra-{KERNEL}", check)
    put(f"lib/modules/{KERNEL}/modules.builtin", MANA_IB.removesuffix(".zst"))
    finds("no-kernel-driver", "dmesg", check)


def test_the_ib_core_of_ofed(check, modules):
    ofed = "updates/dkms/ib_core.ko"
    put(modules, f"{MANA_IB}: {ofed}\n{ofed}:")
    assert ofed in finds("foreign-ib-core", "DOCA", check)["problems"][0]["description"]
    put("etc/modprobe.d/hpc.conf", "blacklist mana_ib")
    assert problems(report(check, status=1)) == ["driver-blacklisted", "foreign-ib-core"]
    # A mana_ib that came with that ib_core fits it.
    put(modules, f"updates/dkms/mana_ib.ko: {ofed}\n{ofed}:")
    assert problems(report(check, status=1)) == ["driver-blacklisted"]


def test_a_vm_without_guest_rdma():
    finds("no-guest-rdma", "Guest RDMA", SIM, "run --no-guest-rdma --", CHECK, "--report-only")


def test_renamed_devices_with_the_ethernet_one_first():
    rdma, ethernet = UDEV_NAMES
    result = report(SIM, "run --udev-names --", PATIENT_CHECK, "--only send")
    assert result["good"] and named(result, "passed") == ["send"]
    assert result["route"]["device"] == rdma
    [warning] = result["problems"]
    assert warning["name"] == "ethernet-first" and ethernet in warning["description"]
    assert f"-d {rdma}" in warning["cure"]


def test_no_device_gives_advice():
    check = run(check_after("remove-device"), status=1)
    check.says(r"^Problem \(no-device\): This machine has no MANA adapter", "^  Cure: On Azure")


def test_a_port_that_is_down():
    finds("port-down", "ip link set", check_after("port-down"))


def test_too_little_locked_memory():
    finds("locked-memory", "ulimit -l", SIM, "run --memlock 64K --", PATIENT_CHECK)
    result = report(
        SIM, "run --memlock 8M --", PATIENT_CHECK, "--only large-cq --only largest-message"
    )
    assert problems(result) == ["locked-memory"] and result["problems"][0]["severity"] == "warning"
    assert named(result, "passed") == ["large-cq"]
    assert named(result, "skipped") == ["largest-message"]


def test_wrong_choices():
    check = words(SIM, "run --", PATIENT_CHECK)
    finds("no-gid", "gid-index", check, "--gid-index 200")
    finds("no-such-port", "--port", check, "--port 2")
    finds("no-rdma", "VM size", check, "--device", ETHERNET_DEVICE)
    finds("no-such-device", "--device", check, ["--device", '"{0}\udcff\n'])  # the byte 0xff
    finds("bad-setting", "Unset", check, MANA_WQE_FORMAT="new")
    finds("bad-setting", "0 or 1", check, MANA_SOFT_VERBS="off")


def test_another_provider():
    result = finds("other-provider", "RDMAV_DRIVERS", on_microsoft(), CHECK, "--report-only")
    device = result["devices"][0]
    assert not device["provider_is_libmana"]
    assert Path(device["provider"]).is_relative_to(reference_prefix().resolve())


def test_the_libibverbs_of_a_conda_environment():
    # Only the system's libibverbs finds libmana under this one name.
    driver = Path("libmana").absolute()
    library = report(SIM, "run --", CHECK, "--report-only")["host"]["libibverbs"]
    abi = re.search(rb"IBVERBS_PRIVATE_(\d+)", Path(library).read_bytes())[1].decode()
    Path(f"{driver}-rdmav{abi}.so").symlink_to(BUILD / "lib/libmana.so.1")
    conda = Path("an $(odd) 'name'").absolute()
    conda.symlink_to(reference_prefix())
    check = words(SIM, "run --provider system --", CHECK, "--report-only")

    result = report(check, RDMAV_DRIVERS=driver, CONDA_PREFIX=conda)
    assert problems(result) == ["other-libibverbs"]
    warning = result["problems"][0]
    assert f"to {reference_prefix().resolve()}/lib/libmana" in warning["description"]
    cure = re.fullmatch("Set RDMAV_DRIVERS=(.*) for them.", warning["cure"])[1]
    assert problems(report(check, RDMAV_DRIVERS=cure, CONDA_PREFIX=conda)) == []
    assert problems(report(check, RDMAV_DRIVERS=driver, CONDA_PREFIX=Path.cwd())) == []


def test_bad_command_lines():
    lines = """--nonsense, stray, -x, --, --device, --port 0, --port 1x, --gid-index -1,
        --timeout 0, --tcp-port 65536, --tcp-port 0, --only nothing, --listen,
        --only send write, --help --nonsense, --port 0 --port 1, --port 0x1,
        --listen --peer 127.0.0.1 --only send"""
    for line in lines.split(","):
        run(PATIENT_CHECK, line, status=2).says("^Try 'mana-check --help'")
    run(sh('"$1" --list >/dev/full'), CHECK, status=1).says("cannot write")

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The causes of trouble that mana-check names."""

from pathlib import Path

from harness.build import CHECK, SIM
from harness.check import PATIENT_CHECK, named, problems, report
from harness.fabric import ETHERNET_DEVICE, on_microsoft, reference_prefix
from harness.network import unshare
from harness.processes import run, sh, words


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


def test_each_missing_layer_is_named():
    # This runs without privilege, with the folders sys and dev in place of the machine's.
    script = """mount --bind sys /sys && mount --bind dev /dev &&
        exec setpriv --bounding-set -all --inh-caps -all "$@" """
    check = words(unshare("--net --mount"), sh(script), PATIENT_CHECK)
    run("mkdir sys dev")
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


def test_another_provider():
    result = finds("other-provider", "RDMAV_DRIVERS", on_microsoft(), CHECK, "--report-only")
    device = result["devices"][0]
    assert not device["provider_is_libmana"]
    assert Path(device["provider"]).is_relative_to(reference_prefix().resolve())


def test_bad_command_lines():
    lines = """--nonsense, stray, -x, --, --device, --port 0, --port 1x, --gid-index -1,
        --timeout 0, --tcp-port 65536, --tcp-port 0, --only nothing, --listen,
        --listen --peer 127.0.0.1 --only send"""
    for line in lines.split(","):
        run(PATIENT_CHECK, line, status=2).says("^Try 'mana-check --help'")
    run(sh('"$1" --list >/dev/full'), CHECK, status=1).says("cannot write")

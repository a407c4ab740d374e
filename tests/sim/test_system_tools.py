# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Programs that examine the machine, or rework their own process, as the simulator finds them."""

from pathlib import Path

from harness.build import ACTOR, SIM
from harness.fabric import DEVICE, ETHERNET_DEVICE, qps, status
from harness.processes import run

PCI_DEVICES = Path("/sys/bus/pci/devices")
SLOT = "7870:00:00.0"


def test_ucx_opens_the_device_though_it_replaces_mmap(fabric):
    with fabric("proposed") as simulated:
        simulated.run("ucx_info -d").says(f"Memory domain: {DEVICE}").never_says("doorbell page")


def test_a_mapping_that_never_reaches_the_simulator_is_explained():
    bypassed = run(SIM, "run --", ACTOR, "unmapped-context")
    bypassed.says("^unmapped-context: ok", "closed before its doorbell page was mapped")


def test_a_refused_mapping_is_explained():
    refused = run(SIM, "run --", ACTOR, "second-page")
    refused.says("^second-page: EINVAL", "cannot map a doorbell page: .*offset 0")


def test_the_pci_bus_lists_the_device_among_the_hosts():
    hosts = {path.parent.name: path.read_text() for path in PCI_DEVICES.glob("*/vendor")}
    script = f"cd {PCI_DEVICES} && grep -H . */vendor"
    lines = run(SIM, "run -- sh -c", [script]).stdout.splitlines(keepends=True)
    assert dict(line.split("/vendor:") for line in lines) == {**hosts, SLOT: "0x1414\n"}


def test_ibstat_shows_both_devices(fabric):
    with fabric() as simulated:
        shown = simulated.run("ibstat")
        shown.says(f"^CA '{DEVICE}'", f"^CA '{ETHERNET_DEVICE}'", "image GUID: 0x004d41fffe4e4101")
        simulated.run("ibstat", ETHERNET_DEVICE).says("State: Active")


def test_rdma_shows_resources_and_counters(fabric):
    with fabric() as simulated:

        def rdma(arguments):
            return simulated.run("rdma -j", arguments).json()

        listener = simulated.start("rping -s -a 127.0.0.1 -p 7001")
        listener.until(lambda: simulated.is_listening("cm"))
        actor = simulated.start(ACTOR, "pid write pause-with-many-pds")
        actor.until_it_says("waiting")
        pid = int(actor.value("pid"))

        def actors(kind):
            return [entry for entry in rdma(f"resource show {kind}") if entry["pid"] == pid]

        summaries = {entry["ifname"]: entry for entry in rdma("resource")}
        assert [summaries[DEVICE][kind] for kind in ("qp", "mr", "cm_id", "srq")] == [2, 2, 1, 0]
        assert summaries[ETHERNET_DEVICE]["qp"] == 0
        shown = {(qp["lqpn"], qp["rqpn"], qp["state"], qp["sq-psn"]) for qp in actors("qp")}
        assert shown == {(qp["number"], qp["dest_qp"], "RTS", qp["next_psn"]) for qp in qps(pid)}
        number = qps(pid)[0]["number"]
        assert [qp["lqpn"] for qp in actors(f"qp link {DEVICE}/1 lqpn {number}")] == [number]
        pds = {pd["pdn"]: pd["users"] for pd in actors("pd")}
        assert len(pds) == 1000
        assert [(mr["mrlen"], pds[mr["pdn"]]) for mr in actors("mr")] == [(3000, 4)] * 2
        assert {cq["ctxn"] for cq in actors("cq")} == {entry["ctxn"] for entry in actors("ctx")}
        (identifier,) = rdma("resource show cm_id")
        assert (identifier["state"], identifier["src-addr"]) == ("LISTEN", "127.0.0.1:7001")

        counters = {entry["ifname"]: entry for entry in rdma("statistic")}
        assert counters[DEVICE]["rx_bytes"] == status()["counters"]["rx_bytes"] >= 3000
        actor.finish()
        listener.process.terminate()
        listener.finish(status=None)

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The self-test on one host."""

import re

import pytest

from harness.build import CHECK, SIM, SOURCE
from harness.check import PATIENT_CHECK, all_checks, named, problems, report
from harness.fabric import DEVICE, on_microsoft
from harness.processes import run, sh, start, words

# A UD QP takes a UDP port.
pytestmark = pytest.mark.usefixtures("network")

SOFT = "ud ud-over-udp srq"
NEED_PROPOSALS = "fast-registration local-invalidate send-invalidate mmq-order failing-invalidate"


def passes(profile, abilities, skipped, **env):
    """Returns the detail of each check, by name."""
    result = report(SIM, "run --strict --profile", profile, "--", PATIENT_CHECK, **env)
    assert result["good"] and problems(result) == []
    assert [check["name"] for check in result["checks"]] == all_checks()
    assert named(result, "failed") == [] and named(result, "skipped") == skipped.split()
    [device] = [device for device in result["devices"] if device["name"] == DEVICE]
    assert device["provider_is_libmana"] and device["abilities"] == abilities.split()
    assert device["wqe_format"] == env.get("MANA_WQE_FORMAT", "legacy")
    return {check["name"]: check["detail"] for check in result["checks"]}


def test_oldest():
    details = passes("oldest", f"rc {SOFT}", f"extended-format uc {NEED_PROPOSALS} uc-send-offset")
    assert "no error CQEs" in details["remote-error"]


def test_legacy():
    details = passes("legacy", f"rc {SOFT}", f"extended-format uc {NEED_PROPOSALS} uc-send-offset")
    assert details["remote-error"] == ""
    assert details["ud-send"] == "in software, over UDP"


def test_extended():
    abilities = f"rc uc {SOFT} extended-wqes device-memory memory-windows pd-numbers"
    passes("extended", abilities, NEED_PROPOSALS, MANA_WQE_FORMAT="extended")


def test_proposed():
    abilities = "rc uc ud srq extended-wqes fast-registration device-memory memory-windows"
    details = passes("proposed", f"{abilities} pd-numbers", "")
    assert details["ud-send"] == "on the adapter"


def test_without_verbs_in_software():
    result = report(SIM, "run --", PATIENT_CHECK, "--only srq --only ud-send", MANA_SOFT_VERBS=0)
    assert [check["detail"] for check in result["checks"]] == ["needs ud", "needs srq"]


def test_text_tells_the_same():
    run(
        SIM, "run --profile extended --", PATIENT_CHECK, "--only send --only mmq-order --port 2"
    ).says(
        r"^  provider .*libmana.so.* \(libmana\)$",
        "^  WQE format +legacy$",
        f"^Self-test on {DEVICE} port 2, from 127.0.0.2 to 127.0.0.2$",
        "^  ok +send ",
        "^  skipped +mmq-order +needs fast-registration$",
        "^Checks: 1 passed, 0 failed, 1 skipped",
    )


def test_a_dead_network_fails():
    check = run(SIM, "run --loss 1 --", CHECK, "--timeout 1 --only write", status=1)
    check.says("^  FAILED +write ", "^Checks: 0 passed, 1 failed")


def test_the_faults_of_microsofts_provider_are_found():
    sound = words("send send-immediate write write-immediate read gather wake-up flush")
    choice = [f"--only={name}" for name in [*sound, "large-cq"]]
    result = report(on_microsoft(), PATIENT_CHECK, choice, status=1)
    assert problems(result) == ["other-provider"]
    assert named(result, "passed") == sound and named(result, "skipped") == ["large-cq"]

    for name in words("inline drain query receive-list no-waiting read-length full-queue reset"):
        result = report(on_microsoft(), CHECK, "--timeout 1 --only", name, status=1)
        assert named(result, "failed") == [name]


def check_with(function):
    """Returns a command for the simulator: mana-check, with this C function in place of its own."""
    start("cc -x c -shared -fPIC -o replacement.so -").send(function).finish()
    return sh('ulimit -c 0; LD_PRELOAD=./replacement.so:$LD_PRELOAD exec "$@"') + PATIENT_CHECK


def test_pages_of_64_kib():
    """Rings and their neighbours are laid out as on an arm64 kernel with such pages."""
    check = check_with("int getpagesize(void) { return 65536; }")
    result = report(SIM, "run --strict --profile proposed --", check)
    assert result["host"]["page_bytes"] == 65536 and named(result, "skipped") == []


# This stands between mana-check and the provider, and spoils the requests in each list.
TAMPERING = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
static __typeof__(ibv_post_send)* post;
static int tamper(struct ibv_qp* qp, struct ibv_send_wr* list, struct ibv_send_wr** bad) {
  int at = 0;
  for (struct ibv_send_wr* wr = list; wr; wr = wr->next, ++at) { %s; }
  return post(qp, list, bad);
}
struct ibv_context* ibv_open_device(struct ibv_device* device) {
  __typeof__(ibv_open_device)* real = dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1");
  struct ibv_context* context = real(device);
  post = context->ops.post_send;
  context->ops.post_send = tamper;
  return context;
}
"""


@pytest.mark.parametrize(
    ("name", "spoil", "complaint"),
    [
        ("legacy-invalidate", "wr->opcode = IBV_WR_SEND", "plain SEND"),
        ("legacy-invalidate", "wr->sg_list->lkey = 0", "local protection error"),
        ("uc-send-offset", "if (at == 2) wr->send_flags = 0", "where 128 was due"),
        ("flush-psn", "if (at == 5) wr->opcode = IBV_WR_RDMA_WRITE", "ended with 'success'"),
        ("large-cq", "if (at == 1000) wr->send_flags = 0", "where 1000 was due"),
        ("failing-invalidate", "wr->next = 0, wr->wr_id = 2", "where 0 was due"),
        ("srq-burst", "if (at == 20) wr->sg_list->addr += 1", "of 64000 is wrong"),
    ],
    ids=words("lost-opcode local-error lost-cqe false-success lost-completion order srq-data"),
)
def test_a_wrong_assumption_is_found(name, spoil, complaint):
    check = check_with(TAMPERING % spoil)
    result = report(SIM, "run --profile proposed --", check, "--only", name, status=1)
    assert named(result, "failed") == [name] and complaint in result["checks"][0]["detail"]


def test_the_report_has_what_would_correct_the_model():
    result = report(SIM, "run --", PATIENT_CHECK, "--only remote-error --only large-cq")
    [device] = [device for device in result["devices"] if device["rdma"]]
    assert device["kernel_attributes"]["max_cqe"] == 2048
    assert device["attributes"]["max_cqe"] == 1 << 20
    refused, large = result["checks"]
    error = {"queue": "send", "status": "remote access error", "vendor_code": "0x162"}
    assert refused["seen"]["errors"][0] == error
    assert [error["queue"] for error in refused["seen"]["errors"][1:]] == ["send", "receive"]
    assert "local work queue catastrophic error" in refused["seen_by_other_side"]["events"]
    ring = large["seen_by_other_side"]["largest_cq_ring"]
    assert ring["taken"] == ring["tried"] > 8192

    result = report(SIM, "run --profile oldest --", CHECK, "--report-only")
    port = result["devices"][0]["ports"][0]
    assert port["kernel_attributes"]["max_msg_sz"] == 0
    assert port["attributes"]["max_msg_sz"] == 16 << 20


def test_a_crash_is_one_failure():
    check = check_with("int ibv_query_qp(void) { __builtin_trap(); }")
    result = report(SIM, "run --", check, "--only query --only reset", status=1)
    assert named(result, "passed") == ["reset"]
    assert "crashed: Illegal" in result["checks"][0]["detail"]


def test_every_assumption_names_its_check():
    page = (SOURCE / "docs/hardware.md").read_text()
    section = page.split("\n## Unconfirmed assumptions")[1].split("\n## Other")[0]
    rows = re.findall(r"^\| (?!Assumption).*", section, re.MULTILINE)
    known = set(all_checks())
    assert rows
    for row in rows:
        last_cell = re.search(r"\| (`[a-z`, -]+`) \|$", row)
        assert last_cell, f"no check is named in: {row}"
        assert set(re.findall("[a-z-]+", last_cell[1])) <= known

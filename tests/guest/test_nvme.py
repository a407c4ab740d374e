# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Linux's NVMe/RDMA host, on rxe in one guest, against SPDK's target on libmana in another.

Like the other SPDK case, this needs nvmf_tgt on PATH, and is skipped without it even in CI.
"""

import shutil
from pathlib import Path

import pytest

from harness.processes import eventually, sh
from harness.spdk import NQN, OPTIONS, configuration, target_at

pytestmark = pytest.mark.full

RESETS = 200

USE_RXE = """set -e
modprobe --all rdma_rxe nvme-rdma ext4
ip address flush dev eth0
ip link set eth0 down
ip address add "$1/24" dev eth1
ip link set eth1 up
rdma link add rxe0 type rxe netdev eth1
head --bytes=4M /dev/urandom >/tmp/data
"""
WRITE = """set -e
mkfs.ext4 -q /dev/nvme0n1
mount --mkdir /dev/nvme0n1 /mnt
cp /tmp/data /mnt
umount /mnt
"""
VERIFY = """set -e
e2fsck -fn /dev/nvme0n1
mount /dev/nvme0n1 /mnt
cmp /tmp/data /mnt/data
umount /mnt
"""
# Each round writes other bytes to the same place, past the page cache, and reads them back.
LOAD = """set -e
mount /dev/nvme0n1 /mnt
round=0
until [ -e /tmp/enough ]; do
  dd if=/tmp/data of=/mnt/load bs=128K count=2 skip=$((round % 31)) \
    oflag=direct conv=notrunc status=none
  dd if=/mnt/load bs=32K iflag=direct status=none | cmp -n 256K - /tmp/data 0 $((round % 31 * 128))K
  echo "round $((round += 1))"
done
umount /mnt
"""
RESET = 'for _ in $(seq "$1"); do echo 1 >/sys/class/nvme/nvme0/reset_controller || exit; done'
# rxe ends a registration in the first function, whoever asks. The second follows when the host
# had to ask by itself.
COUNT_INVALIDATIONS = """set -e
mount -t tracefs tracefs /sys/kernel/tracing
cd /sys/kernel/tracing
printf '%s\\n' 'p:all rxe_invalidate_mr' 'p:local nvme_rdma_inv_rkey_done' >kprobe_events
echo 1 >events/kprobes/enable
"""


class Deployment:
    def __init__(self, storage, host, nvmf_tgt):
        self.storage = storage
        self.host = host
        self._nvmf_tgt = nvmf_tgt
        host.run(sh(USE_RXE), host.address)

    def start_target(self):
        settings = configuration(target_at(self.storage.address))
        self.storage.run(sh('printf %s "$1" >/tmp/target.json'), [settings])
        # SPDK insists on a configuration of OpenSSL, and the guest has none.
        self._target = self.storage.start(
            self._nvmf_tgt, OPTIONS, "-s 512 -m 1 --json /tmp/target.json", OPENSSL_CONF="/dev/null"
        )
        self._target.until_it_says("Target Listening")

    def stop_target(self):
        self._target.kill("TERM").finish()

    def connect(self):
        self.host.run("nvme connect -t rdma -s 4420 -n", NQN, "-a", self.storage.address)
        self.host.run(sh("until [ -e /dev/nvme0n1 ]; do sleep 0.1; done"))

    def disconnect(self):
        """Returns once the target has freed every queue of the connection."""
        self.host.run("nvme disconnect -n", NQN)
        self._target.until(lambda: self.target_qps() == 0)

    def target_qps(self):
        [resources] = self.storage.run("rdma --json resource show mana_0").json()
        return resources["qp"] - 1  # the kernel's own

    def invalidations(self):
        profile = self.host.run("cat /sys/kernel/tracing/kprobe_profile").stdout
        return {name: int(hits) for name, hits, _ in map(str.split, profile.splitlines())}


@pytest.fixture
def deployment(boot, is_patched):
    if not (found := shutil.which("nvmf_tgt")):
        pytest.skip("nvmf_tgt is not on PATH")
    program = Path(found).resolve()
    # Its libraries, if it has any of its own, lie beside its folder.
    prefix = program.parents[1]
    shares = () if prefix == Path("/usr") else (prefix,)
    guests = boot(hosts=2, memory_mib=2048, shares=shares, is_patched=is_patched)
    return Deployment(*guests, program)


@pytest.mark.parametrize("is_patched", [False, True], ids=["stock", "patched"])
def test_file_system_reconnection_and_resets(deployment, is_patched):
    host = deployment.host
    deployment.start_target()
    deployment.connect()
    connected_qps = deployment.target_qps()
    assert connected_qps >= 2
    host.run(sh(COUNT_INVALIDATIONS))
    host.run(sh(WRITE))
    # SPDK answers with SEND_WITH_INV only on a device that has fast registration.
    counts = deployment.invalidations()
    print(f"Keys invalidated: {counts['all']}, of which by the host itself: {counts['local']}")
    assert counts["all"] > 0
    assert (counts["local"] == 0) == is_patched
    deployment.disconnect()
    deployment.connect()
    host.run(sh(VERIFY))

    load = host.start(sh(LOAD))
    for _ in range(RESETS // 10):
        progress = load.stdout
        load.until(lambda before=progress: load.stdout != before)
        host.run(sh(RESET), 10)
    eventually(lambda: deployment.target_qps() == connected_qps)
    host.run("touch /tmp/enough")
    rounds = load.finish().stdout.split()[-1]
    host.run(sh(VERIFY))
    deployment.disconnect()
    deployment.stop_target()
    print(f"{RESETS} resets during {rounds} rounds of compared I/O; the target has no QP left")

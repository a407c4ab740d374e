# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""UCX, over UD. Its RC transport needs an SRQ."""

from harness.fabric import DEVICE

SETTINGS = {
    "UCX_TLS": "ud_verbs",
    "UCX_NET_DEVICES": f"{DEVICE}:1",
    "UCX_MEM_MMAP_HOOK_MODE": "none",  # or UCX bypasses the simulator's mmap
    "UCX_UD_VERBS_RX_QUEUE_LEN": "2048",  # the adapter's max_qp_wr
    "UCX_IB_GID_INDEX": "1",  # IPv6: UCX recognises IPv4 only by a convention of mlx5
}


def test_ud(pair, monkeypatch):
    for name, value in SETTINGS.items():
        monkeypatch.setenv(name, value)
    client = "ucx_perftest 127.0.0.1 -t tag_bw -s 65536 -n 20 -w 1"
    counters = {"rx_bytes": 20 * 65536}
    pair("ucx_perftest", client, "proposed", expect=["^Final: +20 "], counters=counters)

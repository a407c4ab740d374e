# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# UCX, over UD. Its RC transport needs an SRQ.

math(EXPR ucx_bytes "20 * 65536")
mana_pair_test(ucx.proposed
  SERVER ucx_perftest CLIENT ucx_perftest 127.0.0.1 -t tag_bw -s 65536 -n 20 -w 1
  OPTIONS --profile proposed --listens tcp --expect "^Final: +20 " --counter rx_bytes=${ucx_bytes})
set_property(TEST apps.ucx.proposed APPEND PROPERTY ENVIRONMENT
  UCX_TLS=ud_verbs UCX_NET_DEVICES=mana_0:1
  UCX_MEM_MMAP_HOOK_MODE=none     # or UCX bypasses the simulator's mmap
  UCX_UD_VERBS_RX_QUEUE_LEN=2048  # the adapter's max_qp_wr
  UCX_IB_GID_INDEX=1)             # IPv6: UCX recognises IPv4 only by a convention of mlx5

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# fio's rdma engine.

# fio's sends have no flow control and no RNR retries, so the server is deep enough to post a
# receive for each of the job's 64 blocks at once.
set(fio_job fio --name=job --ioengine=rdma --port=8998 --bs=256k --size=16m)
foreach(profile legacy extended)
  foreach(verb write read send)
    mana_pair_test(fio.${profile}.${verb}
      SERVER ${fio_job} --iodepth=64 --rw=read
      CLIENT ${fio_job} --iodepth=16 --rw=write --hostname=127.0.0.1 --verb=${verb}
      OPTIONS --profile ${profile} --listens cm --expect "err= 0:" --expect "io=16.0MiB"
              --counter rx_${verb}_requests=64 --counter rx_bytes=16777216)
  endforeach()
endforeach()

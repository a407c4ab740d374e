# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# qperf's RC tests, but for the atomics. Each lasts a second, and is ended by a signal.

# qperf_case(NAME TEST "ARGUMENTS" [OPTIONS word...] [LABELS label...])
function(qperf_case name test arguments)
  separate_arguments(words UNIX_COMMAND "${arguments}")
  mana_pair_test(qperf.${name} SERVER qperf CLIENT qperf 127.0.0.1 -cm1 -t 1 ${words} ${test} quit
    OPTIONS --listens tcp --expect "^ +(bw|latency) += +[0-9.]*[1-9]" ${ARGN})
endfunction()

set(qperf_tests bw bi_bw lat rdma_read_bw rdma_write_bw rdma_write_poll_lat)
set(qperf_further_tests rdma_read_lat rdma_write_lat)
foreach(profile legacy extended)
  set(on OPTIONS --profile ${profile})
  foreach(test IN LISTS qperf_tests)
    qperf_case(${profile}.${test} rc_${test} "" ${on})
  endforeach()
  foreach(test IN LISTS qperf_further_tests)
    qperf_case(${profile}.${test} rc_${test} "" ${on} LABELS full)
  endforeach()
  foreach(test IN LISTS qperf_tests qperf_further_tests)
    qperf_case(${profile}.polling.${test} rc_${test} "-cp1" ${on} LABELS full)
  endforeach()
endforeach()

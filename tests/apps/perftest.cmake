# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# perftest, and libibverbs' own ping-pong examples.

# A row of results: the message size, the iterations, and a measurement.
set(perftest_result "^ *[0-9]+ +[0-9]+ +[0-9.]+ ")

# perftest_case(NAME "PROGRAM ARGUMENTS" [OPTIONS word...] [LABELS label...])
function(perftest_case name command_line)
  separate_arguments(words UNIX_COMMAND "${command_line} -d mana_0 -F")
  mana_pair_test(perftest.${name} SERVER ${words} CLIENT ${words} 127.0.0.1
    OPTIONS --expect ${perftest_result} ${ARGN})
endfunction()

function(pingpong_case name command_line)
  separate_arguments(words UNIX_COMMAND "${command_line} -d mana_0 -g 0 -c")
  mana_pair_test(pingpong.${name} SERVER ${words} CLIENT ${words} 127.0.0.1
    OPTIONS --expect "^[0-9]+ iters in" ${ARGN})
endfunction()

# perftest_basics(NAME "ARGUMENTS" [OPTIONS word...] [LABELS label...])
function(perftest_basics name arguments)
  foreach(program send_bw write_bw read_bw send_lat write_lat read_lat)
    perftest_case(${name}.${program} "ib_${program} -n 1000 ${arguments}" ${ARGN})
  endforeach()
endfunction()

foreach(profile legacy extended)
  set(on OPTIONS --profile ${profile})
  perftest_basics(${profile} "" ${on})
  perftest_basics(${profile}.cm "-R" ${on} --listens cm)
  foreach(operation send write read)
    perftest_case(${profile}.all_sizes.${operation} "ib_${operation}_bw -a -n 100" ${on})
    perftest_case(${profile}.both_ways.${operation} "ib_${operation}_bw -b -q 4" ${on})
  endforeach()
  foreach(program send_lat read_lat send_bw)
    perftest_case(${profile}.events.${program} "ib_${program} -e" ${on})
  endforeach()
  perftest_case(${profile}.lists "ib_write_bw -s 8 -l 16 -n 16000" ${on})
  perftest_case(${profile}.many_qps "ib_write_bw -s 64 -q 64 -D 4" ${on})
  perftest_case(${profile}.deep_reads "ib_read_bw -s 64 -t 512" ${on})

  # perftest uses inline data and ibv_wr_* only on parts that it knows, such as this one.
  set(inline ${on} --run --part-id=4119 --expect "Max inline data *: 64")
  perftest_case(${profile}.inline.builders "ib_send_lat -I 64 -s 32"
    ${inline} --expect "ibv_wr. API *: ON")
  perftest_case(${profile}.inline.post_send "ib_send_lat -I 64 -s 32 --use_old_post_send"
    ${inline} --expect "ibv_wr. API *: OFF")

  pingpong_case(${profile}.polling "ibv_rc_pingpong" ${on})
  pingpong_case(${profile}.events "ibv_rc_pingpong -e" ${on})
  pingpong_case(${profile}.builders "ibv_rc_pingpong -N" ${on})

  perftest_basics(${profile}.microsoft "" ${on} --server microsoft --client microsoft)
endforeach()

perftest_basics(oldest "" OPTIONS --profile oldest)
perftest_basics(microsoft_serves_ours "" OPTIONS --server microsoft)
perftest_basics(ours_serves_microsoft "" OPTIONS --client microsoft)
perftest_basics(legacy_serves_extended "" OPTIONS --profile extended --server legacy)
perftest_basics(extended_serves_legacy "" OPTIONS --profile extended --client legacy)

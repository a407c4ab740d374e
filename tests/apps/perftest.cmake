# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# perftest, and libibverbs' own ping-pong examples.

# A row of results: the message size, the iterations, and a time or a rate. On a busy machine
# perftest can fail to calibrate its clock, and then prints "inf".
set(perftest_result "^ *[0-9]+ +[0-9]+ +([0-9.]+|inf) ")

# perftest_case(NAME "PROGRAM ARGUMENTS" [OPTIONS word...] [LABELS label...])
function(perftest_case name command_line)
  separate_arguments(words UNIX_COMMAND "${command_line} -d mana_0 -F")
  mana_pair_test(perftest.${name} SERVER ${words} CLIENT ${words} 127.0.0.1
    OPTIONS --pin --expect ${perftest_result} ${ARGN})
endfunction()

function(pingpong_case name command_line)
  separate_arguments(words UNIX_COMMAND "${command_line} -d mana_0 -g 0 -c")
  mana_pair_test(pingpong.${name} SERVER ${words} CLIENT ${words} 127.0.0.1
    OPTIONS --pin --expect "^1000 iters in" ${ARGN})
endfunction()

# perftest_group(NAME "ARGUMENTS" [PROGRAMS word...] [QUICK word...] [OPTIONS word...]) adds a case
# for each of the programs, by default the basic six. Those that QUICK does not name are `full`.
set(perftest_basics send_bw write_bw read_bw send_lat write_lat read_lat)
function(perftest_group name arguments)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "PROGRAMS;QUICK;OPTIONS")
  if(NOT arg_PROGRAMS)
    set(arg_PROGRAMS ${perftest_basics})
  endif()
  foreach(program IN LISTS arg_PROGRAMS)
    set(labels LABELS full)
    if(program IN_LIST arg_QUICK)
      set(labels "")
    endif()
    perftest_case(${name}.${program} "ib_${program} ${arguments}" ${arg_OPTIONS} ${labels})
  endforeach()
endfunction()

set(bandwidths send_bw write_bw read_bw)
set(one_half send_bw write_lat read_bw)
set(other_half send_lat write_bw read_lat)

# Both formats run every case. Where a group is not quick in full, they share it out.
foreach(profile legacy extended)
  set(on OPTIONS --profile ${profile})
  if(profile STREQUAL legacy)
    set(share ${one_half})
  else()
    set(share ${other_half})
  endif()

  perftest_group(${profile} "-n 1000" QUICK ${perftest_basics} ${on})
  perftest_group(${profile}.cm "-n 1000 -R" QUICK ${share} ${on} --listens cm)
  perftest_group(${profile}.all_sizes "-a -n 100" PROGRAMS ${bandwidths} ${on})
  perftest_group(${profile}.both_ways "-b -q 4" PROGRAMS ${bandwidths} ${on})
  perftest_group(${profile}.both_ways_briefly "-b -q 4 -n 200" PROGRAMS ${bandwidths}
    QUICK ${share} ${on})
  perftest_group(${profile}.events "-e" PROGRAMS send_lat read_lat send_bw QUICK ${share} ${on})
  perftest_case(${profile}.lists "ib_write_bw -s 8 -l 16 -n 16000" ${on}
    --counter rx_write_requests=16000)
  perftest_case(${profile}.many_qps "ib_write_bw -s 64 -q 64 -D 4" ${on} LABELS full)
  perftest_case(${profile}.deep_reads "ib_read_bw -s 64 -t 512" ${on}
    --counter rx_read_requests=1000)

  # perftest uses inline data and ibv_wr_* only on parts that it knows, such as this one.
  set(known_part ${on} --run --part-id=4119)
  set(inline ${known_part} --expect "Max inline data *: 64")
  perftest_case(${profile}.inline.builders "ib_send_lat -I 64 -s 32"
    ${inline} --expect "ibv_wr. API *: ON")
  perftest_case(${profile}.inline.post_send "ib_send_lat -I 64 -s 32 --use_old_post_send"
    ${inline} --expect "ibv_wr. API *: OFF")
  perftest_group(${profile}.builders "-n 1000" ${known_part} --expect "ibv_wr. API *: ON")

  # -u 10 makes a lost last packet cost 4 ms instead of 67.
  perftest_group(${profile}.lossy "-n 300 -s 4096 -u 10" QUICK ${share}
    ${on} --run --loss=2% --run --reorder=2% --counter responder_dup_request=1)

  pingpong_case(${profile}.polling "ibv_rc_pingpong" ${on})
  pingpong_case(${profile}.events "ibv_rc_pingpong -e" ${on})
  pingpong_case(${profile}.builders "ibv_rc_pingpong -N" ${on})
endforeach()

perftest_group(oldest "-n 1000" QUICK ${one_half} OPTIONS --profile oldest)
perftest_group(legacy_serves_extended "-n 1000" QUICK send_lat read_bw
  OPTIONS --profile extended --server legacy)
perftest_group(extended_serves_legacy "-n 1000" QUICK write_bw
  OPTIONS --profile extended --client legacy)

set(microsoft_alone --server microsoft --client microsoft)
perftest_group(microsoft.legacy "-n 1000" QUICK ${perftest_basics} OPTIONS ${microsoft_alone})
perftest_group(microsoft.extended "-n 1000" QUICK send_bw
  OPTIONS --profile extended ${microsoft_alone})
perftest_group(microsoft_serves_ours "-n 1000" QUICK ${one_half} OPTIONS --server microsoft)
perftest_group(ours_serves_microsoft "-n 1000" QUICK ${other_half} OPTIONS --client microsoft)

# perftest never ends if a message finds no receive, so all of them are posted beforehand.
perftest_group(uc "-c UC -n 500" PROGRAMS send_bw write_bw send_lat write_lat
  QUICK send_bw write_lat OPTIONS --profile extended --expect "Connection type *: UC")
perftest_group(ud "-c UD -n 500" PROGRAMS send_bw send_lat
  QUICK send_bw OPTIONS --profile proposed --expect "Connection type *: UD")
foreach(waiting polling events)
  set(flag "")
  if(waiting STREQUAL events)
    set(flag -e)
  endif()
  pingpong_case(uc.${waiting} "ibv_uc_pingpong ${flag}" OPTIONS --profile extended)
  pingpong_case(ud.${waiting} "ibv_ud_pingpong ${flag}" OPTIONS --profile proposed)
endforeach()

# capture_case(TRANSPORT MESSAGE_BYTES OPCODE...)
function(capture_case transport)
  mana_test(apps.capture.${transport}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/capture $<TARGET_FILE:mana-sim> ${transport} ${ARGN}
    LABELS apps)
endfunction()
capture_case(rc 2500 0 1 2)  # SEND first, middle and last
capture_case(uc 2500 32 33 34)
capture_case(ud 1000 100)  # SEND only

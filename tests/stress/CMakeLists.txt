# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
include(../support/suite.cmake)

mana_test_program(stress_test LIBRARIES test_fixture SOURCES
  batches_test.cpp failures_test.cpp ledger.cpp limits_test.cpp many_qps_test.cpp
  nvme_target_test.cpp streams_test.cpp threads_test.cpp wakeups_test.cpp wraps_test.cpp
  srq_test.cpp ud_threads_test.cpp
  async_fd_test.cpp relay_test.cpp ${PROJECT_SOURCE_DIR}/providers/mana/soft/events.cpp
  ${PROJECT_SOURCE_DIR}/providers/mana/soft/thread.cpp)
set(event_tests AsyncFd.*:ProvidersThread.*:Relay*.*:Watching.*)

foreach(profile legacy extended)
  mana_suite(stress.${profile} PROGRAM stress_test PROFILE ${profile}
             FILTER -${event_tests}:Threads.*:Srq*:Ud*:Batches.*:ManyQps.*:*.Memlock_*:*.Full_*)
  mana_suite(stress.threads.${profile} PROGRAM stress_test PROFILE ${profile} FILTER Threads.*:SrqThreads.*
             LABELS threads)
  mana_suite(stress.lossy.${profile} PROGRAM stress_test PROFILE ${profile}
             FILTER Streams.BothDirections* OPTIONS --loss 2% --reorder 2%)
  mana_suite(stress.long.${profile} PROGRAM stress_test PROFILE ${profile} FILTER *.Full_*
             LABELS full TIMEOUT 1800)
endforeach()

foreach(profile oldest legacy extended)
  mana_suite(stress.batches.${profile} PROGRAM stress_test PROFILE ${profile} FILTER Batches.*
             LABELS threads)
endforeach()

mana_suite(stress.events PROGRAM stress_test PROFILE legacy FILTER ${event_tests} LABELS threads)
mana_suite(stress.threads.ud PROGRAM stress_test PROFILE legacy FILTER UdThreads.*
           LAUNCHER ${OWN_NETWORK} LABELS threads)
mana_suite(stress.many_qps PROGRAM stress_test PROFILE legacy FILTER ManyQps.*:SrqScale.*-*.Full_*)
mana_suite(stress.memlock PROGRAM stress_test PROFILE legacy FILTER *.Memlock_*
           OPTIONS --memlock 4M --unprivileged)

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
include(../support/suite.cmake)

mana_test_program(stress_test LIBRARIES test_fixture SOURCES
  failures_test.cpp ledger.cpp many_qps_test.cpp nvme_target_test.cpp streams_test.cpp
  wakeups_test.cpp wraps_test.cpp threads_test.cpp)

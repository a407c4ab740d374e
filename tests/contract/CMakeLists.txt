# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
include(../support/suite.cmake)

# Standard verbs only, so it also runs on a real device and on any other provider.
mana_test_program(contract_test LIBRARIES test_fixture SOURCES
  rc/capacity_test.cpp rc/completions_test.cpp rc/data_test.cpp rc/flush_test.cpp rc/fork_test.cpp
  rc/notification_test.cpp rc/posting_test.cpp rc/states_test.cpp rc/teardown_test.cpp
  rc/violations_test.cpp
  extended/builders_test.cpp extended/domains_test.cpp extended/inline_test.cpp
  extended/poll_batch_test.cpp extended/resize_test.cpp
  device/memory_test.cpp device/ports_test.cpp device/uc_test.cpp device/ud_test.cpp)

if(NOT TARGET mana)
  return()
endif()

# What only mana-sim can offer: the proposed kernel interface, injected events, known profiles.
mana_test_program(contract_sim_test LIBRARIES test_fixture mana SOURCES
  fmr/drain_test.cpp fmr/fixture.cpp fmr/misuse_test.cpp fmr/ping_test.cpp fmr/registration_test.cpp
  simulated/dma_buf_test.cpp simulated/events_test.cpp simulated/features_test.cpp
  simulated/inject.cpp simulated/removal_test.cpp)

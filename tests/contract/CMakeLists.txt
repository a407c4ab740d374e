# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
include(../support/suite.cmake)

# Standard verbs only, so it also runs on a real device and on any other provider.
mana_test_program(contract_test LIBRARIES test_fixture SOURCES
  rc/capacity_test.cpp rc/completions_test.cpp rc/data_test.cpp rc/flush_test.cpp rc/fork_test.cpp
  rc/finished_sends_test.cpp
  rc/notification_test.cpp rc/posting_test.cpp rc/states_test.cpp rc/teardown_test.cpp
  rc/violations_test.cpp
  extended/builders_test.cpp extended/domains_test.cpp extended/inline_test.cpp
  extended/poll_batch_test.cpp extended/resize_test.cpp
  srq/failures_test.cpp srq/messages_test.cpp srq/verbs_test.cpp
  device/memory_test.cpp device/ports_test.cpp device/uc_test.cpp device/ud_test.cpp
  device/udp_test.cpp)

if(NOT MANA_SIM)
  return()
endif()

# What only mana-sim can offer: the proposed kernel interface, injected events, known profiles.
mana_test_program(contract_sim_test LIBRARIES test_fixture mana SOURCES
  fmr/drain_test.cpp fmr/fixture.cpp fmr/misuse_test.cpp fmr/ping_test.cpp fmr/recovery_test.cpp
  fmr/registration_test.cpp
  simulated/dma_buf_test.cpp simulated/events_test.cpp simulated/features_test.cpp
  simulated/inject.cpp simulated/loss_test.cpp simulated/removal_test.cpp simulated/srq_test.cpp)
target_compile_definitions(contract_sim_test PRIVATE
  MANA_SIM_PROGRAM="$<TARGET_FILE:mana-sim>"
  MANA_FEATURES_PAGE="${PROJECT_SOURCE_DIR}/docs/features.md")

# A UD QP may take a UDP port, so the suites that make one stay off the host's network.
foreach(profile oldest legacy extended proposed)
  mana_suite(contract.${profile} PROGRAM contract_test PROFILE ${profile} FILTER -*.Full_*:Ud*)
  mana_suite(contract.ud.${profile} PROGRAM contract_test PROFILE ${profile} FILTER Ud*
             LAUNCHER ${OWN_NETWORK})
  mana_suite(contract.features.${profile} PROGRAM contract_sim_test PROFILE ${profile}
             FILTER Features.* LAUNCHER ${OWN_NETWORK})
  mana_suite(contract.long.${profile} PROGRAM contract_test PROFILE ${profile} FILTER *.Full_*
             LABELS full)
  mana_suite(contract.simulated.${profile} PROGRAM contract_sim_test PROFILE ${profile}
             FILTER -*.Full_*:FmrLog.*:Removal.*:Lossy.*:OwnNetwork.*:Features.*)
endforeach()

# The whole suite meets this kernel in tests/guest.
mana_suite(contract.linux-7.3 PROGRAM contract_test PROFILE linux-7.3 FILTER Uc.*:States.*)

mana_suite(contract.extended_to_legacy PROGRAM contract_test PROFILE extended
           FILTER -*.Full_*:Ud* ENVIRONMENT MANA_TEST_RESPONDER_FORMAT=legacy LABELS full)
mana_suite(contract.legacy_to_extended PROGRAM contract_test PROFILE extended
           FILTER -*.Full_*:Ud*
           ENVIRONMENT MANA_WQE_FORMAT=legacy MANA_TEST_RESPONDER_FORMAT=extended)

mana_suite(contract.proposed_with_legacy_wqes PROGRAM contract_test PROFILE proposed
           FILTER Violations.*:States.* ENVIRONMENT MANA_WQE_FORMAT=legacy)

foreach(profile legacy extended)
  foreach(rule V86 V93 V94)
    mana_suite(contract.removal.${rule}.${profile} PROGRAM contract_sim_test PROFILE ${profile}
               FILTER Removal.${rule}_* ENVIRONMENT RDMAV_ALLOW_DISASSOC_DESTROY=1)
  endforeach()
endforeach()

mana_suite(contract.ud.removal PROGRAM contract_sim_test PROFILE legacy FILTER Removal.V132_*
           ENVIRONMENT RDMAV_ALLOW_DISASSOC_DESTROY=1 LAUNCHER ${OWN_NETWORK})
mana_suite(contract.ud.no_guest_rdma PROGRAM contract_test PROFILE legacy FILTER UdAlone.*
           OPTIONS --no-guest-rdma LAUNCHER ${OWN_NETWORK})
mana_suite(contract.removal.events PROGRAM contract_sim_test PROFILE legacy FILTER Removal.Events*
           ENVIRONMENT RDMAV_ALLOW_DISASSOC_DESTROY=1)

mana_suite(contract.lossy PROGRAM contract_sim_test PROFILE proposed FILTER Lossy.*
           OPTIONS --loss 5%)
mana_suite(contract.own_network PROGRAM contract_sim_test PROFILE legacy FILTER OwnNetwork.*
           LAUNCHER ${OWN_NETWORK})
mana_suite(contract.udev_names PROGRAM contract_sim_test PROFILE extended FILTER Features.*
           OPTIONS --udev-names LAUNCHER ${OWN_NETWORK})
mana_suite(contract.fmr.unprivileged PROGRAM contract_sim_test PROFILE proposed
           FILTER FmrAvailability.* OPTIONS --unprivileged ENVIRONMENT MANA_TEST_UNPRIVILEGED=1)
mana_suite(contract.fmr.log PROGRAM contract_sim_test PROFILE proposed FILTER FmrLog.*
           ENVIRONMENT VERBS_LOG_LEVEL=1 VERBS_LOG_FILE=${CMAKE_CURRENT_BINARY_DIR}/fmr.log)
mana_suite(contract.fmr.long PROGRAM contract_sim_test PROFILE proposed FILTER FmrPing.Full_Hundred*
           LABELS full TIMEOUT 1800)

mana_test(contract.every_rule_has_a_test
          COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rules_have_tests ${PROJECT_SOURCE_DIR})
mana_test(contract.example COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_example
          $<TARGET_FILE:mana-sim> $<TARGET_FILE:fast_register>)

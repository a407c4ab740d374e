# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
if(NOT TARGET test_rig)
  return()
endif()
find_package(fmt REQUIRED)

add_executable(fault_test
  arena.cpp end.cpp journal.cpp ledger.cpp ledger_receives.cpp main.cpp
  planner.cpp poller.cpp posting.cpp reports.cpp scenario.cpp shared_buffers.cpp simulation.cpp)
target_link_libraries(fault_test PRIVATE test_rig mana fmt::fmt)
set_target_properties(fault_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

mana_test(fault.first_thousand COMMAND fault_test 1 1000)
mana_test(fault.second_thousand COMMAND fault_test 1001 1000 LABELS full)

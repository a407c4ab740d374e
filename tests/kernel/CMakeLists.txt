# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The kernel model, driven by raw commands: no libibverbs, provider or daemon takes part.

# Also the base of the fuzzers for those commands.
add_library(kernel_harness STATIC cm_channel.cpp computer.cpp uverbs.cpp)
target_include_directories(kernel_harness SYSTEM PUBLIC ${IBVERBS_INCLUDEDIR})
target_link_libraries(kernel_harness PUBLIC mana_sim_kernel)

mana_test_program(kernel_test
  SOURCES cm_address_test.cpp cm_connection_test.cpp discovery_test.cpp ethernet_test.cpp
          event_test.cpp framing_test.cpp memory_test.cpp queue_test.cpp
  LIBRARIES kernel_harness)
mana_test(kernel COMMAND kernel_test)

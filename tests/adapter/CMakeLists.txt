# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

# A second, minimal driver, which shares no code with the provider or the model.
add_library(adapter_testbed STATIC driver.cpp sparse_memory.cpp testbed.cpp)
target_link_libraries(adapter_testbed PUBLIC mana_sim_adapter)

mana_test_program(adapter_test
  SOURCES
    doorbell_test.cpp
    example_test.cpp
    fault_test.cpp
    firmware_test.cpp
    frame_test.cpp
    mmq_test.cpp
    retry_test.cpp
    transfer_test.cpp
    unreliable_test.cpp
  LIBRARIES adapter_testbed)
mana_test(adapter COMMAND adapter_test)

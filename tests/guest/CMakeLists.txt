# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The programs that the tests of this folder run in a guest. Those tests share their boots, so
# scripts/test-guest gives them to pytest as a whole, and nothing else builds this folder.

find_package(fmt REQUIRED)

add_executable(kernel_probe
  probe/attributes.cpp probe/cm.cpp probe/commands.cpp probe/events.cpp probe/main.cpp
  probe/proposed.cpp)
target_link_libraries(kernel_probe PRIVATE test_support fmt::fmt rdmacm)
set_target_properties(kernel_probe PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

mana_test_program(linux_test SOURCES linux_test.cpp LIBRARIES test_fixture)
mana_test_program(rxe_test SOURCES rxe_test.cpp LIBRARIES test_fixture)
mana_test_program(patched_test SOURCES patched_test.cpp ../contract/fmr/fixture.cpp
                  LIBRARIES test_fixture mana)

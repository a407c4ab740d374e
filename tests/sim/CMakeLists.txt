# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# mana-sim itself: what programs see inside it, and how the command behaves from outside.

mana_test_program(sim_parts CHECKED
  SOURCES memory_test.cpp store_test.cpp values_test.cpp
  LIBRARIES mana_sim_tool mana_sim_trap)
mana_test(sim.parts COMMAND sim_parts)

mana_test_program(sim_inside
  SOURCES descriptor_test.cpp fortified_test.cpp path_test.cpp process_test.cpp signal_test.cpp
  LIBRARIES test_support)
add_dependencies(sim_inside mana-sim)
# AddressSanitizer leaves a cancelled thread's frames poisoned, and then trips over them itself as
# it removes that thread's signal stack.
mana_test(sim.inside COMMAND mana-sim run --private --strict -- $<TARGET_FILE:sim_inside>
          ENVIRONMENT ASAN_OPTIONS=use_sigaltstack=0)

add_executable(sim_actor actor.cpp mischief.cpp)
add_dependencies(sim_actor mana-sim)
# Users bring sanitized programs to a simulator and a provider that are not.
if(NOT MANA_SANITIZE)
  target_compile_options(sim_actor PRIVATE -fsanitize=address)
  target_link_options(sim_actor PRIVATE -fsanitize=address)
endif()
target_link_libraries(sim_actor PRIVATE test_support)
set_target_properties(sim_actor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

mana_pytest()

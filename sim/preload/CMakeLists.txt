# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "mana-sim decodes x86-64 stores only. Configure with -DMANA_SIM=OFF.")
endif()
find_library(ZYDIS_LIBRARY Zydis REQUIRED)

# This code enters any program, sanitized or not, so it brings no runtime of its own.
add_compile_options(-fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden
                    -fno-sanitize=all)
add_link_options(-fno-sanitize=all)

add_library(mana_sim_trap STATIC trap/store.cpp trap/trap.cpp)
target_link_libraries(mana_sim_trap PRIVATE ${ZYDIS_LIBRARY})

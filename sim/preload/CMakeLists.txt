# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "mana-sim decodes x86-64 stores only. Configure with -DMANA_SIM=OFF.")
endif()
find_library(ZYDIS_LIBRARY Zydis REQUIRED)

# This code enters any program, sanitized or not, so it brings no runtime of its own.
add_compile_options(-fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden
                    -fno-sanitize=all)
add_link_options(-fno-sanitize=all)
# Fortified headers define open() and others themselves, which clashes with the hooks.
add_compile_options(-Wp,-U_FORTIFY_SOURCE ${NO_LIBSTDCXX_ASSERTIONS})

add_library(mana_sim_trap STATIC trap/store.cpp trap/trap.cpp)
target_link_libraries(mana_sim_trap PRIVATE ${ZYDIS_LIBRARY})

add_library(mana_sim_preload MODULE
  connection.cpp descriptors.cpp path.cpp provider_check.cpp settings.cpp
  action_hooks.cpp file_hooks.cpp mapping_hooks.cpp mask_hooks.cpp netlink_hooks.cpp path_hooks.cpp)
target_link_libraries(mana_sim_preload PRIVATE mana_sim_trap ${CMAKE_DL_LIBS})
# It ends up needing no libstdc++, and is bound at once for the signal handler's sake.
target_link_options(mana_sim_preload PRIVATE LINKER:-z,defs,-z,now,--as-needed)
set_target_properties(mana_sim_preload PROPERTIES OUTPUT_NAME mana-sim-preload)

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
add_library(test_rig STATIC
  descriptors.cpp interpose.cpp lockstep.cpp machine.cpp queues.cpp rig.cpp)
target_link_libraries(test_rig
  PUBLIC test_support mana_sim_kernel mana_sim_adapter
  PRIVATE mana_sim_trap ${CMAKE_DL_LIBS})
target_compile_definitions(test_rig PRIVATE MANA_BUILT_PROVIDER="$<TARGET_SONAME_FILE:mana>")
add_dependencies(test_rig mana)
# Fortified headers define read() themselves, which clashes with interpose.cpp.
target_compile_options(test_rig PRIVATE -Wp,-U_FORTIFY_SOURCE)

# No code of a test names the calls in interpose.cpp, so they must be asked for and exported.
target_link_options(test_rig INTERFACE LINKER:--undefined=__xstat LINKER:--export-dynamic)

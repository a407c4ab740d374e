# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Unmodified programs on the simulator.
mana_pytest(LABELS apps)

find_package(PkgConfig REQUIRED)
pkg_check_modules(OPEN_MPI QUIET IMPORTED_TARGET ompi-c)
if(OPEN_MPI_FOUND)
  add_executable(all_to_all all_to_all.c)
  target_link_libraries(all_to_all PRIVATE PkgConfig::OPEN_MPI)
  set_target_properties(all_to_all PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endif()

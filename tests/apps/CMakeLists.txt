# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Unmodified programs on the simulator.
mana_pytest(LABELS apps)

find_package(PkgConfig REQUIRED)

# Builds NAME.c if pkg-config has the library that it uses.
function(application_program name library)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${library})
  if(${name}_FOUND)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE PkgConfig::${name})
    set_target_properties(${name} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  endif()
endfunction()

application_program(all_to_all ompi-c)
application_program(ucx_endpoints ucx)

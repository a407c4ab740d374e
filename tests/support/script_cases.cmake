# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
include_guard()

# mana_script_cases(PREFIX SCRIPT [mana_test option...]) adds the case PREFIX.NAME for each function
# test_NAME of a script that uses tests/sim/harness.sh.
function(mana_script_cases prefix script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} cases REGEX "^test_[a-z0-9_]+\\(\\) {$")
  list(TRANSFORM cases REPLACE "^test_([a-z0-9_]+).*" "\\1")
  foreach(case IN LISTS cases)
    mana_test(${prefix}.${case}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR} ${case} ${ARGN})
  endforeach()
endfunction()

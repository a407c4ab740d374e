# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
include(../support/script_cases.cmake)

mana_script_cases(install install_test LABELS apps ENVIRONMENT
  CC=${CMAKE_C_COMPILER} IBVERBS_LIBRARY=${IBVERBS_LIBRARY})
get_directory_property(cases TESTS)
set_tests_properties(${cases} PROPERTIES RESOURCE_LOCK install_manifest)

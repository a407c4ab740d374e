# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Unmodified programs on the simulator: one .cmake file for each family.

# mana_pair_test(NAME [SERVER word...] CLIENT word... [OPTIONS word...] [LABELS label...]) adds
# the case apps.NAME, which runs the two through ./pair with those options.
function(mana_pair_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SERVER;CLIENT;OPTIONS;LABELS")
  mana_test(apps.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pair $<TARGET_FILE:mana-sim> ${arg_OPTIONS}
            -- ${arg_SERVER} ::: ${arg_CLIENT}
    LABELS apps ${arg_LABELS}
    ENVIRONMENT "MANA_REFERENCE_PREFIX=${MANA_REFERENCE_PREFIX}"
    PROCESSORS 2)
endfunction()

file(GLOB families CONFIGURE_DEPENDS *.cmake)
foreach(family IN LISTS families)
  include(${family})
endforeach()

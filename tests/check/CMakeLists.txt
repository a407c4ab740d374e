# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
include(../support/script_cases.cmake)

foreach(script self diagnosis peer)
  mana_script_cases(check.${script} ${script}_test LABELS apps
    ENVIRONMENT "MANA_REFERENCE_PREFIX=${MANA_REFERENCE_PREFIX}")
endforeach()

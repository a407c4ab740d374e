# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

foreach(profile legacy extended)
  mana_test(apps.spdk.${profile}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/spdk $<TARGET_FILE:mana-sim> --profile ${profile}
    LABELS apps PROCESSORS 2)
endforeach()

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# rdma-core's own test suite.

foreach(profile legacy extended proposed)
  mana_test(apps.pyverbs.${profile}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pyverbs $<TARGET_FILE:mana-sim> ${profile}
    LABELS apps PROCESSORS 2)
endforeach()

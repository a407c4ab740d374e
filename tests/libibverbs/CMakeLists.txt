# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
mana_test_program(layout_test CHECKED
  SOURCES layout_test.cpp ${PROJECT_SOURCE_DIR}/providers/mana/kernel/layout.cpp
  LIBRARIES rdma::ibverbs ${CMAKE_DL_LIBS})
mana_test(libibverbs.layout COMMAND layout_test)

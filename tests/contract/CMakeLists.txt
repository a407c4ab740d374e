# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
mana_test_program(contract_test SOURCES ${sources} LIBRARIES test_fixture)

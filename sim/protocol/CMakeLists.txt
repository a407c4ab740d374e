# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

find_package(fmt REQUIRED)

add_library(mana_sim_protocol STATIC control.cpp descriptor.cpp)
target_link_libraries(mana_sim_protocol PUBLIC fmt::fmt)

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
add_executable(fast_register fast_register.c)
target_link_libraries(fast_register PRIVATE mana rdma::ibverbs)

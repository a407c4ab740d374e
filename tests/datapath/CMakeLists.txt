# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The data path's classes alone, with no kernel and no adapter, so that they also run under qemu.
get_target_property(sources mana_objects SOURCES)
list(FILTER sources INCLUDE REGEX "^datapath/")
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/providers/mana/)

mana_test_program(datapath_test CHECKED
  SOURCES fmr_state_test.cpp queue_pair_test.cpp route_table_test.cpp ${sources}
  LIBRARIES rdma::ibverbs)
mana_test(datapath COMMAND datapath_test)

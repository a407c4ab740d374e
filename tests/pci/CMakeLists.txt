# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

add_library(pci_guest STATIC guest.cpp)
target_link_libraries(pci_guest PUBLIC adapter_testbed mana_sim_pci)

# They join the adapter's program, which saves compiling GoogleTest's headers once more.
target_sources(adapter_test PRIVATE
  channel_test.cpp ethernet_test.cpp fmr_test.cpp rdma_test.cpp vfio_test.cpp)
target_link_libraries(adapter_test PRIVATE pci_guest)

mana_pytest()

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(fmt REQUIRED)
pkg_check_modules(MNL REQUIRED IMPORTED_TARGET libmnl)

add_library(mana_sim_kernel STATIC
  kernel.cpp
  cm/cm_file.cpp
  cm/endpoint.cpp
  cm/handshake.cpp
  cm/manager.cpp
  cm/path.cpp
  cm/port_table.cpp
  core/call.cpp
  core/machine.cpp
  core/network.cpp
  discovery/counters.cpp
  discovery/netlink.cpp
  discovery/resources.cpp
  discovery/sysfs.cpp
  uverbs/attributes.cpp
  uverbs/context.cpp
  uverbs/dispatch.cpp
  uverbs/payload.cpp
  uverbs/uverbs_file.cpp
  verbs/address.cpp
  verbs/cq.cpp
  verbs/device.cpp
  verbs/ethernet.cpp
  verbs/fmr.cpp
  verbs/memory.cpp
  verbs/modify_qp.cpp
  verbs/pd.cpp
  verbs/qp.cpp
  verbs/rdma_qp.cpp)
# The files share heavy headers, and build several times faster as one.
set_target_properties(mana_sim_kernel PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Only for the constants that Linux shares with libibverbs and does not export itself.
target_include_directories(mana_sim_kernel SYSTEM PRIVATE ${IBVERBS_INCLUDEDIR})
target_link_libraries(mana_sim_kernel PUBLIC mana_sim_adapter PRIVATE fmt::fmt PkgConfig::MNL)

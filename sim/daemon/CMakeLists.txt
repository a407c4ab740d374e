# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

find_package(nlohmann_json REQUIRED)

add_library(mana_sim_daemon STATIC
  host/event_loop.cpp host/fabric_directory.cpp host/file_tree.cpp host/interfaces.cpp
  host/memory_map.cpp host/process_memory.cpp
  fabric/fabric.cpp fabric/reports.cpp fabric/status_report.cpp
  clients/controllers.cpp clients/doorbells.cpp clients/files.cpp clients/netlink_sockets.cpp
  clients/process.cpp clients/programs.cpp
  daemon.cpp)
target_link_libraries(mana_sim_daemon
  PUBLIC mana_sim_kernel mana_sim_adapter mana_sim_protocol
  PRIVATE nlohmann_json::nlohmann_json)

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

# A folder uses only those above it in this list.
add_executable(mana-check
  base/options.cpp base/report.cpp base/report_json.cpp
  survey/conda.cpp survey/files.cpp survey/modules.cpp survey/provider.cpp survey/route.cpp
  survey/survey.cpp survey/sysfs.cpp
  selftest/link.cpp selftest/peer.cpp selftest/ring_watcher.cpp selftest/runner.cpp
  selftest/side.cpp
  checks/assumptions.cpp checks/catalogue.cpp checks/contract.cpp checks/datagrams.cpp
  checks/opcodes.cpp checks/registration.cpp checks/shared_queues.cpp
  main.cpp)
# Not libmana: which provider libibverbs loads is one of the things to find out.
target_link_libraries(mana-check PRIVATE
  rdma::ibverbs CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  ${CMAKE_DL_LIBS})
target_compile_definitions(mana-check PRIVATE MANA_VERSION="${PROJECT_VERSION}")
# It spends its time waiting, so more optimisation would only slow the build.
target_compile_options(mana-check PRIVATE $<$<CONFIG:Release>:-O1>)

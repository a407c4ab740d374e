# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
cmake_minimum_required(VERSION 3.21)
project(libmana VERSION 0.1.0 LANGUAGES C CXX)

option(MANA_SIM "Build mana-sim, and the tests and benchmarks that need it" ON)
option(MANA_CHECK "Build mana-check" ${MANA_SIM})
option(BUILD_TESTING "Build the tests and benchmarks" ${MANA_SIM})

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/rdma_core.cmake)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

set(folders providers/mana examples)
if(MANA_SIM)
  list(APPEND folders sim/adapter sim/kernel sim/protocol sim/daemon sim/preload sim/pci
    tools/mana-sim)
endif()
if(MANA_CHECK)
  list(APPEND folders tools/mana-check)
endif()
if(BUILD_TESTING)
  include(cmake/testing.cmake)
  list(APPEND folders tests/support tests/datapath tests/libibverbs tests/contract)
endif()
if(BUILD_TESTING AND MANA_SIM)
  list(APPEND folders
    tests/rig tests/adapter tests/pci tests/kernel tests/sim tests/scripted tests/stress tests/fault
    tests/fuzz tests/compat tests/apps tests/install tests/report bench)
endif()
if(BUILD_TESTING AND MANA_SIM AND MANA_CHECK)
  list(APPEND folders tests/check)
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
if(BUILD_TESTING AND MANA_SIM)
  add_subdirectory(tests/guest EXCLUDE_FROM_ALL)
endif()

include(cmake/install.cmake)

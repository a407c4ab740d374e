# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
cmake_minimum_required(VERSION 3.21)
project(libmana VERSION 0.1.0 LANGUAGES C CXX)

option(MANA_SIM "Build mana-sim, and the tests and benchmarks that need it" ON)
option(BUILD_TESTING "Build the tests and benchmarks" ON)

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/rdma_core.cmake)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

set(folders providers/mana examples)
if(MANA_SIM)
  list(APPEND folders sim/adapter sim/kernel sim/protocol sim/daemon sim/preload tools/mana-sim)
endif()
if(MANA_SIM AND BUILD_TESTING)
  include(cmake/testing.cmake)
  list(APPEND folders
    tests/support tests/rig tests/datapath tests/adapter tests/kernel tests/sim
    tests/scripted tests/contract tests/stress tests/fault tests/fuzz tests/compat tests/apps bench
    tests/install)
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)

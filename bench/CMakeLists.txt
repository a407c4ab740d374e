# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# A sanitizer would be measured too, and brings its own heap.
if(MANA_SANITIZE)
  return()
endif()
find_package(fmt REQUIRED)

add_executable(mana-bench
  main.cpp many_qps.cpp own_heap.cpp stage.cpp two_threads.cpp workloads.cpp written_lines.cpp)
target_link_libraries(mana-bench PRIVATE test_rig fmt::fmt ${ZYDIS_LIBRARY} ${CMAKE_DL_LIBS})
# The harness costs the same in every build type.
target_compile_options(mana-bench PRIVATE -O2)

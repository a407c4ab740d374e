# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# A sanitizer would be measured too, and brings its own heap.
if(MANA_SANITIZE)
  return()
endif()
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(mana-bench
  main.cpp many_qps.cpp own_heap.cpp stage.cpp two_threads.cpp workloads.cpp written_lines.cpp)
target_link_libraries(mana-bench PRIVATE
  test_rig fmt::fmt nlohmann_json::nlohmann_json ${ZYDIS_LIBRARY} ${CMAKE_DL_LIBS})
target_compile_definitions(mana-bench PRIVATE
  MANA_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} on ${CMAKE_SYSTEM_PROCESSOR}"
  MANA_BUILD_TYPE="$<CONFIG>")
# The harness costs the same in every build type.
target_compile_options(mana-bench PRIVATE -O2)

cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
mana_test(bench.instructions
  COMMAND ${OWN_NETWORK}
    ${MANA_PYTHON} -B -m bench.report --program $<TARGET_FILE:mana-bench> check-counts
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}
  LABELS apps PROCESSORS ${cores})

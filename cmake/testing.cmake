# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Helpers for the folders under tests/.

enable_testing()
find_package(GTest REQUIRED)

set(MANA_REFERENCE_PREFIX "" CACHE PATH
    "An rdma-core 65 with Microsoft's provider, for the tests that compare with it")

# Runs the command that follows it in a network namespace of its own.
set(OWN_NETWORK ${PROJECT_SOURCE_DIR}/tests/contract/own_network)

# mana_test_program(NAME [CHECKED] SOURCES file... [LIBRARIES target...]) builds a GoogleTest program.
function(mana_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg CHECKED "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gtest_main)
  # UBSan's checks would take a quarter of the time that compiling the tests does. The libraries under
  # test keep them, and so does a program that names CHECKED because it includes their code.
  if(MANA_SANITIZE MATCHES undefined AND NOT arg_CHECKED)
    target_compile_options(${name} PRIVATE -fno-sanitize=undefined)
  endif()
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# mana_test(NAME COMMAND word... [LABELS label...] [ENVIRONMENT name=value...] [PROCESSORS n]
#           [TIMEOUT seconds]) adds a CTest case, which skips by exiting with 77.
# Labels: `full` is left to `scripts/test --full`, `threads` also runs under ThreadSanitizer, and
# `apps` runs programs from outside the project. The time limit only guards against hangs.
function(mana_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROCESSORS;TIMEOUT" "COMMAND;LABELS;ENVIRONMENT")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 600)
  endif()
  if(NOT arg_PROCESSORS)
    set(arg_PROCESSORS 1)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES
    SKIP_RETURN_CODE 77
    TIMEOUT ${arg_TIMEOUT}
    PROCESSORS ${arg_PROCESSORS}
    LABELS "${arg_LABELS}"
    ENVIRONMENT "${arg_ENVIRONMENT}")
endfunction()

# Another python3 on PATH would not see the distribution's pytest.
set(MANA_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python with pytest and psutil, for the tests")

# What the Python tests can ask of this build with setting().
file(WRITE ${PROJECT_BINARY_DIR}/tests/settings "")
foreach(name CMAKE_C_COMPILER IBVERBS_LIBRARY MANA_REFERENCE_PREFIX)
  file(APPEND ${PROJECT_BINARY_DIR}/tests/settings "${name}=${${name}}\n")
endforeach()

# mana_pytest([LABELS label...]) adds a CTest case for each pytest test of the current folder.
function(mana_pytest)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" LABELS)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  file(CONFIGURE OUTPUT pytest.cmake @ONLY CONTENT [=[
set(python [[@MANA_PYTHON@]])
set(source [[@PROJECT_SOURCE_DIR@]])
set(build [[@PROJECT_BINARY_DIR@]])
set(folder [[@folder@]])
set(labels [[@arg_LABELS@]])
set(cases [[@CMAKE_CURRENT_BINARY_DIR@/pytest_cases.cmake]])
include(${source}/cmake/pytest_cases.cmake)
]=])
  set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/pytest.cmake)
endfunction()

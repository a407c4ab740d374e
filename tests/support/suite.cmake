# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
include_guard()

# mana_suite(NAME PROGRAM target PROFILE name FILTER pattern [OPTIONS mana-sim option...]
#            [LAUNCHER word...] [ENVIRONMENT name=value...] [LABELS label...] [TIMEOUT seconds])
# runs a GoogleTest program on a fabric of its own, where any protocol violation is a failure.
# QPs take the newest format that the profile has, unless ENVIRONMENT says otherwise.
function(mana_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROGRAM;PROFILE;FILTER;TIMEOUT"
                        "OPTIONS;LAUNCHER;ENVIRONMENT;LABELS")
  set(format legacy)
  if(arg_PROFILE MATCHES "extended|proposed")
    set(format extended)
  endif()
  if(arg_TIMEOUT)  # CMake 3.31 warns of a keyword without a value.
    set(timeout TIMEOUT ${arg_TIMEOUT})
  endif()
  mana_test(${name}
    COMMAND ${arg_LAUNCHER} $<TARGET_FILE:mana-sim> run --private --strict --profile ${arg_PROFILE}
            ${arg_OPTIONS} -- $<TARGET_FILE:${arg_PROGRAM}> --gtest_filter=${arg_FILTER}
    ENVIRONMENT MANA_TEST_PROFILE=${arg_PROFILE} MANA_WQE_FORMAT=${format} ${arg_ENVIRONMENT}
    ${timeout}
    LABELS ${arg_LABELS})
  # A filter that a renamed test has left empty would otherwise pass.
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 tests")
endfunction()

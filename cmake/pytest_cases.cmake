# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# CTest includes this for each folder that calls mana_pytest(), which sets the variables. It asks
# pytest for the folder's tests whenever the Python files have changed.

set(pytest ${python} -m pytest --quiet)
set(environment MANA_BUILD=${build} PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)

# tests/harness/ctest.py writes the calls of this.
function(pytest_case name test own_labels)
  add_test(${name} ${pytest} --capture=no "${test}")
  set_tests_properties(${name} PROPERTIES WORKING_DIRECTORY ${source} SKIP_RETURN_CODE 77
    ENVIRONMENT "${environment}" LABELS "${labels};${own_labels}" TIMEOUT 600 ${ARGN})
endfunction()

file(GLOB_RECURSE inputs ${source}/tests/*.py)
foreach(input IN LISTS inputs ITEMS ${source}/${folder})
  if(${input} IS_NEWER_THAN ${cases})
    file(REMOVE ${cases})
  endif()
endforeach()
if(NOT EXISTS ${cases})
  execute_process(COMMAND env ${environment} ${pytest} --collect-only --ctest-file=${cases}.new
                          ${folder}
                  WORKING_DIRECTORY ${source} RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0)
    file(RENAME ${cases}.new ${cases})
  endif()
endif()

if(EXISTS ${cases})
  include(${cases})
else()
  # This case fails in the same way, and shows why: pytest is missing, or a file has an error.
  get_filename_component(suite ${folder} NAME)
  pytest_case(${suite}.collection ${folder} "")
endif()

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
if(NOT TARGET mana)
  return()
endif()
find_package(fmt REQUIRED)

add_executable(mana-bench main.cpp stage.cpp workloads.cpp)
target_link_libraries(mana-bench PRIVATE test_rig fmt::fmt ${CMAKE_DL_LIBS})

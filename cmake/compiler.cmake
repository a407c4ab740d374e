# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Language, warnings and sanitizers for every target.

option(MANA_WERROR "Treat compiler warnings as errors" ${PROJECT_IS_TOP_LEVEL})
set(MANA_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize= takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Dev, Debug, Release or RelWithDebInfo" FORCE)
endif()
# Dev compiles quickly and still runs the suite at a useful speed.
if(MANA_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Optimising inline checks would take GCC three times as long.
  set(CMAKE_C_FLAGS_DEV "-Og -g1 --param=asan-instrumentation-with-call-threshold=0")
else()
  set(CMAKE_C_FLAGS_DEV "-O1 -g1")
endif()
set(CMAKE_CXX_FLAGS_DEV ${CMAKE_C_FLAGS_DEV})

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Verbs structures are filled with designated initializers that name only a few members.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(MANA_WERROR)
  add_compile_options(-Werror)
endif()
if(MANA_SANITIZE)
  add_compile_options(-fsanitize=${MANA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${MANA_SANITIZE})
endif()

# Ahead of the system's directories, where the distribution keeps another manadv.h.
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Language, warnings and sanitizers for every target.

option(MANA_WERROR "Treat compiler warnings as errors" ${PROJECT_IS_TOP_LEVEL})
option(MANA_FORTIFY "Build with _FORTIFY_SOURCE=3, as most distributions do" OFF)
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
# Distributions define hardening macros in the compiler itself, with -D, or with -Wp,-D. Only a
# later -Wp overrides all three. GCC has the third level of fortification from release 12.
if(MANA_FORTIFY AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
  add_compile_options(-Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3)
endif()
# For code that must not need libstdc++, into which these assertions call.
set(NO_LIBSTDCXX_ASSERTIONS -Wp,-U_GLIBCXX_ASSERTIONS -D_GLIBCXX_NO_ASSERTIONS)
if(MANA_SANITIZE)
  add_compile_options(-fsanitize=${MANA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${MANA_SANITIZE})
endif()

# Ahead of the system's directories, where the distribution keeps another manadv.h.
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Finds libibverbs and defines the target rdma::ibverbs, RDMA_CORE_RELEASE, RDMA_CORE_LIBDIR and
# IBVERBS_PABI, the number in the names of its private symbols and of provider files.

find_package(PkgConfig REQUIRED)
pkg_check_modules(IBVERBS QUIET libibverbs)
if(NOT IBVERBS_FOUND)
  message(FATAL_ERROR "libibverbs was not found. Install libibverbs-dev or rdma-core-devel, or "
                      "name an rdma-core prefix in CMAKE_PREFIX_PATH.")
endif()
find_library(IBVERBS_LIBRARY ibverbs HINTS ${IBVERBS_LIBDIR} REQUIRED)
get_filename_component(RDMA_CORE_LIBDIR ${IBVERBS_LIBRARY} DIRECTORY)

add_library(rdma::ibverbs SHARED IMPORTED)
set_target_properties(rdma::ibverbs PROPERTIES
  IMPORTED_LOCATION ${IBVERBS_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${IBVERBS_INCLUDEDIR})

# The operation table has changed within one private ABI number, so the release decides.
string(REPLACE "." ";" version_parts ${IBVERBS_VERSION})
list(GET version_parts 2 RDMA_CORE_RELEASE)
if(RDMA_CORE_RELEASE LESS 36 OR RDMA_CORE_RELEASE GREATER 65)
  message(FATAL_ERROR
    "rdma-core ${RDMA_CORE_RELEASE} is not supported: libmana knows libibverbs' private provider "
    "interface for releases 36 to 65, and a wrong guess would call the wrong functions. A new "
    "release is described in cmake/rdma_core.cmake and providers/mana/kernel/driver.h.")
elseif(RDMA_CORE_RELEASE GREATER_EQUAL 64)
  set(IBVERBS_PABI ${RDMA_CORE_RELEASE})
elseif(RDMA_CORE_RELEASE GREATER_EQUAL 59)
  set(IBVERBS_PABI 59)
elseif(RDMA_CORE_RELEASE GREATER_EQUAL 57)
  set(IBVERBS_PABI 57)
else()
  set(IBVERBS_PABI 34)
endif()
message(STATUS "rdma-core ${RDMA_CORE_RELEASE} (private ABI ${IBVERBS_PABI}): ${IBVERBS_LIBRARY}")

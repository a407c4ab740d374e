# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Finds libibverbs, and defines the target rdma::ibverbs and these:
#   RDMA_CORE_LIBDIR      the folder of libibverbs
#   IBVERBS_PABI          its private ABI number, which only the static library depends on
#   PROVIDER_LINKS        the file names under which the releases of libibverbs look for the provider
#   NEWEST_KNOWN_RELEASE  the newest rdma-core that the provider is known to serve

set(NEWEST_KNOWN_RELEASE 65)
set(known_private_abis 34 57 59 64 65)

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
  INTERFACE_INCLUDE_DIRECTORIES "${IBVERBS_INCLUDEDIR}")

string(REPLACE "." ";" version_parts ${IBVERBS_VERSION})
list(GET version_parts 2 release)
if(release LESS 36)
  message(FATAL_ERROR "rdma-core ${release} is not supported: libmana needs release 36 or later.")
endif()

file(STRINGS ${IBVERBS_LIBRARY} private_version REGEX "^IBVERBS_PRIVATE_[0-9]+$" LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+" IBVERBS_PABI "${private_version}")
if(NOT IBVERBS_PABI)
  message(FATAL_ERROR "${IBVERBS_LIBRARY} has no interface for providers.")
elseif(NOT IBVERBS_PABI IN_LIST known_private_abis)
  message(WARNING "libmana does not know libibverbs' private ABI ${IBVERBS_PABI}. It will verify the "
                  "operation table when it is loaded, but cannot see a changed argument. Run "
                  "mana-check before you rely on it.")
  list(APPEND known_private_abis ${IBVERBS_PABI})
endif()
list(TRANSFORM known_private_abis REPLACE ".+" "libmana-rdmav\\0.so" OUTPUT_VARIABLE PROVIDER_LINKS)
message(STATUS "rdma-core ${release} (private ABI ${IBVERBS_PABI}): ${IBVERBS_LIBRARY}")

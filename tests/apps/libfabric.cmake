# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# libfabric's verbs provider, alone and under Open MPI. It ignores loopback, so the test's network
# namespace gets an Ethernet interface. Counted bytes show that nothing took another way.

set(fabric_address 192.0.2.1)

# Ten round trips at each of six sizes, from 64 bytes to 1 MiB. Reliable datagrams are left to MPI:
# with those, an end of fi_pingpong can lose its last completions to its peer's shutdown.
math(EXPR fi_pingpong_bytes "2 * 10 * (64 + 256 + 1024 + 4096 + 65536 + 1048576)")
set(fi_pingpong fi_pingpong -p verbs -e msg -c -I 10)
foreach(profile legacy extended)
  mana_pair_test(libfabric.${profile}
    SERVER ${fi_pingpong} CLIENT ${fi_pingpong} ${fabric_address}
    OPTIONS --profile ${profile} --address ${fabric_address} --listens tcp
            --expect "^1m +10 +=10 " --counter rx_bytes=${fi_pingpong_bytes})
endforeach()

find_package(PkgConfig REQUIRED)
pkg_check_modules(OPEN_MPI QUIET IMPORTED_TARGET ompi-c)
if(OPEN_MPI_FOUND)
  add_executable(all_to_all all_to_all.c)
  target_link_libraries(all_to_all PRIVATE PkgConfig::OPEN_MPI)
  set_target_properties(all_to_all PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endif()

# Twelve blocks of each of all_to_all's sizes.
math(EXPR all_to_all_bytes "12 * (4 + 4096 + 65536 + 1048576)")
foreach(profile legacy extended)
  if(NOT OPEN_MPI_FOUND)
    mana_test(apps.mpi.${profile} LABELS apps COMMAND sh -c
      "echo Skipped: Open MPI\\'s headers are not installed && test \"$CI\" != true && exit 77")
    continue()
  endif()
  mana_pair_test(mpi.${profile}
    CLIENT mpirun --allow-run-as-root --oversubscribe -np 4 --mca oob_tcp_if_include lo
           --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs --mca btl self
           --mca osc pt2pt $<TARGET_FILE:all_to_all>
    OPTIONS --profile ${profile} --address ${fabric_address}
            --expect "^4 ranks exchanged ${all_to_all_bytes} bytes, with 0 wrong words$"
            --counter rx_bytes=${all_to_all_bytes} --counter rx_read_requests=12)
endforeach()

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

# scripts/fuzz builds the tree with clang and libFuzzer's instrumentation. In any other build the
# targets get a main() that feeds them seeded random inputs, or the files that it is given.
add_library(fuzz_main INTERFACE)
if(MANA_SANITIZE MATCHES fuzzer-no-link)
  target_link_options(fuzz_main INTERFACE -fsanitize=fuzzer)
else()
  add_library(fuzz_replay STATIC replay.cpp)
  target_link_libraries(fuzz_main INTERFACE fuzz_replay)
endif()

# mana_fuzzer(NAME SOURCES file... LIBRARIES target... RUNS n) builds fuzz_NAME from sources that
# define mana::test::fuzz(), and adds a test that gives it n inputs.
function(mana_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" RUNS "SOURCES;LIBRARIES")
  add_executable(fuzz_${name} entry.cpp ${arg_SOURCES})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_main ${arg_LIBRARIES})
  set_target_properties(fuzz_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  mana_test(fuzz.${name} COMMAND fuzz_${name} -runs=${arg_RUNS})
endfunction()

add_library(fuzz_stage STATIC stage.cpp)
target_link_libraries(fuzz_stage PUBLIC adapter_testbed)
mana_fuzzer(wqe SOURCES wqe.cpp LIBRARIES fuzz_stage RUNS 1500)
mana_fuzzer(packet SOURCES packet.cpp LIBRARIES fuzz_stage RUNS 1500)
mana_fuzzer(pci SOURCES pci.cpp LIBRARIES pci_guest RUNS 1000)

mana_fuzzer(uverbs SOURCES uverbs.cpp LIBRARIES kernel_harness RUNS 1000)
mana_fuzzer(rdma_cm SOURCES rdma_cm.cpp LIBRARIES kernel_harness RUNS 1000)

mana_fuzzer(datagram SOURCES datagram.cpp ${PROJECT_SOURCE_DIR}/providers/mana/soft/datagram_format.cpp
            LIBRARIES rdma::ibverbs RUNS 20000)

if(TARGET test_rig)
  mana_fuzzer(cqe SOURCES cqe.cpp LIBRARIES test_rig RUNS 1000)
endif()

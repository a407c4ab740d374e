# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(fmt REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_UNITY_BUILD OFF)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(ours $<TARGET_SONAME_FILE:mana>)

foreach(program request_stream completion_stream)
  add_executable(compat_${program} ${program}.cpp)
  target_link_libraries(compat_${program} PRIVATE test_rig fmt::fmt)
endforeach()

add_executable(compat_readme_table readme_table.cpp)
target_link_libraries(compat_readme_table PRIVATE test_rig fmt::fmt)
target_compile_definitions(compat_readme_table PRIVATE
  MANA_README="${PROJECT_SOURCE_DIR}/README.md")

add_library(our_abi OBJECT released_abi.c)
target_link_libraries(our_abi PRIVATE rdma::ibverbs)
target_compile_definitions(our_abi PRIVATE
  MANADV_HEADER="infiniband/manadv.h" MANADV_HEADER_IS_OURS)

if(MANA_REFERENCE_PREFIX)
  set(reference ${MANA_REFERENCE_PREFIX})
  set(their_header MANADV_HEADER="${reference}/include/infiniband/manadv.h")

  add_library(their_abi OBJECT released_abi.c)
  target_link_libraries(their_abi PRIVATE rdma::ibverbs)
  target_compile_definitions(their_abi PRIVATE ${their_header})

  # With no run path, LD_LIBRARY_PATH alone decides which libmana and libibverbs it gets.
  add_executable(compat_dpdk_order dpdk_order.cpp)
  target_compile_definitions(compat_dpdk_order PRIVATE ${their_header})
  target_link_libraries(compat_dpdk_order PRIVATE ${reference}/lib/libmana.so.1 test_rig fmt::fmt)
  target_link_options(compat_dpdk_order PRIVATE LINKER:--allow-shlib-undefined)
  set_target_properties(compat_dpdk_order PROPERTIES SKIP_BUILD_RPATH ON)
else()
  set(reference none)
endif()

# It makes a UD QP, which takes a UDP port.
mana_test(compat.readme_table COMMAND
  ${OWN_NETWORK} ${here}/compare ${reference} ${ours} $<TARGET_FILE:compat_readme_table>)
foreach(program request_stream dpdk_order)
  mana_test(compat.${program} COMMAND
    ${here}/compare ${reference} ${ours} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/compat_${program})
endforeach()
mana_test(compat.completion_stream COMMAND ${here}/compare ${reference} ${ours}
  $<TARGET_FILE:compat_completion_stream> --ours-may-add)
mana_test(compat.pinned_symbols COMMAND ${here}/exported_symbols ${ours})
mana_test(compat.released_symbols COMMAND ${here}/exported_symbols ${ours} ${reference})

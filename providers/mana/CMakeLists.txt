# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The provider is a guest in a C process: it links only libc and libibverbs.

add_library(mana_objects OBJECT
  datapath/poll/completion_queue.cpp
  datapath/poll/cq_ring.cpp
  datapath/poll/notifier.cpp
  datapath/poll/route_table.cpp
  datapath/post/recv_queue.cpp
  datapath/post/send_queue.cpp
  datapath/post/send_requests.cpp
  datapath/queue_pair.cpp
  datapath/shadow/fmr_state.cpp
  datapath/shadow/recv_tracker.cpp
  datapath/shadow/send_tracker.cpp
  datapath/shadow/status.cpp
  kernel/abilities.cpp
  kernel/commands.cpp
  kernel/layout.cpp
  kernel/libibverbs.cpp
  kernel/log.cpp
  kernel/method.cpp
  kernel/pages.cpp
  kernel/threads.cpp
  soft/datagram_batch.cpp
  soft/datagram_format.cpp
  soft/datagram_levels.cpp
  soft/datagram_queues.cpp
  soft/datagram_socket.cpp
  soft/regions.cpp
  soft/events.cpp
  soft/shared_queue.cpp
  soft/staged_receiver.cpp
  soft/thread.cpp
  verbs/context.cpp
  verbs/cq/cq.cpp
  verbs/cq/cq_rings.cpp
  verbs/cq/cq_verbs.cpp
  verbs/guest_rdma.cpp
  verbs/manadv.cpp
  verbs/memory/device_memory.cpp
  verbs/memory/domain_pages.cpp
  verbs/memory/fmr.cpp
  verbs/memory/fmr_map.cpp
  verbs/memory/mr.cpp
  verbs/memory/pd.cpp
  verbs/memory/window.cpp
  verbs/provider.cpp
  verbs/qp/address_handle.cpp
  verbs/qp/datagram_posting.cpp
  verbs/qp/datagram_qp.cpp
  verbs/qp/ethernet.cpp
  verbs/qp/posting.cpp
  verbs/qp/qp_plan.cpp
  verbs/qp/qp_storage.cpp
  verbs/qp/qp_verbs.cpp
  verbs/qp/rdma_qp.cpp
  verbs/qp/rdma_qp_state.cpp
  verbs/qp/transitions.cpp
  verbs/srq/srq.cpp
)
set(guest_options
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden
  -fno-semantic-interposition
  # Gathering scalars into vectors costs more than the stores that it saves.
  -fno-tree-slp-vectorize
  # GCC would keep a second copy of each counter in the posting loops.
  $<$<CXX_COMPILER_ID:GNU>:-fno-ivopts>
  # One translation unit has nothing to gain, and make_archive cannot rename LTO objects' symbols.
  -fno-lto
  ${NO_LIBSTDCXX_ASSERTIONS})
target_compile_options(mana_objects PRIVATE ${guest_options})
target_link_libraries(mana_objects PRIVATE rdma::ibverbs)
# One translation unit lets the compiler inline across the layers of the data path.
set_target_properties(mana_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_library(mana SHARED $<TARGET_OBJECTS:mana_objects> kernel/symbols_shared.cpp)
target_compile_options(mana PRIVATE ${guest_options})
target_link_libraries(mana PUBLIC rdma::ibverbs PRIVATE ${CMAKE_DL_LIBS})
# libibverbs never forgets a driver, so the library must outlive a dlclose.
target_link_options(mana PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libmana.map LINKER:-z,nodelete)
if(NOT MANA_SANITIZE)
  # With the C driver, any use of libstdc++ then fails the build.
  target_link_options(mana PRIVATE LINKER:-z,defs)
endif()
option(MANA_COVERAGE "Build the provider for gcov, as scripts/coverage does" OFF)
if(MANA_COVERAGE)
  target_compile_options(mana_objects PRIVATE --coverage -fprofile-update=atomic)
  target_link_options(mana PRIVATE --coverage)
endif()
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
set_target_properties(mana PROPERTIES
  LINKER_LANGUAGE C
  SOVERSION 1
  # ldconfig points libmana.so.1 at the highest version in a folder, and rdma-core's count from 1.0.
  VERSION 1.1000.${NEWEST_KNOWN_RELEASE}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libmana.map)

foreach(link IN LISTS PROVIDER_LINKS)
  add_custom_command(TARGET mana POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_SONAME_FILE_NAME:mana>
            $<TARGET_FILE_DIR:mana>/${link}
    VERBATIM)
endforeach()

# A static provider is of use only with a static libibverbs, which not every distribution ships.
set(ibverbs_archive ${RDMA_CORE_LIBDIR}/libibverbs.a)
if(EXISTS ${ibverbs_archive})
  add_library(mana_static_symbols OBJECT kernel/symbols_static.cpp)
  target_compile_definitions(mana_static_symbols PRIVATE
    MANA_REGISTER_DRIVER=verbs_register_driver_${IBVERBS_PABI})
  target_compile_options(mana_static_symbols PRIVATE ${guest_options})
  target_link_libraries(mana_static_symbols PRIVATE rdma::ibverbs)

  set(objects $<TARGET_OBJECTS:mana_objects> $<TARGET_OBJECTS:mana_static_symbols>)
  set(archive ${PROJECT_BINARY_DIR}/lib/libmana.a)
  add_custom_command(OUTPUT ${archive}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make_archive ${CMAKE_NM} ${CMAKE_OBJCOPY} ${CMAKE_AR}
            ${ibverbs_archive} ${archive} ${objects}
    DEPENDS make_archive ${ibverbs_archive} mana mana_static_symbols ${objects}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(mana_static ALL DEPENDS ${archive})
endif()

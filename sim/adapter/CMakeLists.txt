# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# This folder has the interface and its value types. model/ implements it, and is private,
# except that sim/pci reads its own queues with the same WorkQueue and IdPool.

find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)

add_library(mana_sim_adapter STATIC
  faulty_wire.cpp
  frame.cpp
  local_memory.cpp
  page_list.cpp
  status.cpp
  wire.cpp
  model/adapter.cpp
  model/completion_queue.cpp
  model/device.cpp
  model/doorbells.cpp
  model/fast_registration.cpp
  model/mmq.cpp
  model/qp.cpp
  model/qp_rules.cpp
  model/regions.cpp
  model/requester.cpp
  model/requester_replies.cpp
  model/responder.cpp
  model/responder_replies.cpp
  model/rollback.cpp
  model/trace.cpp
  model/work_queue.cpp
  model/wqe_rules.cpp)
target_link_libraries(mana_sim_adapter PRIVATE fmt::fmt ZLIB::ZLIB)

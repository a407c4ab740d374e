# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# layout/ has the formats, firmware/ what the driver talks to, network/ what lies between the
# ports, and vfio/ the connection to QEMU. function.h joins them.

add_library(mana_sim_pci STATIC
  function.cpp
  firmware/channel.cpp firmware/commands.cpp firmware/dma_regions.cpp firmware/ethernet.cpp
  firmware/firmware.cpp firmware/memory_keys.cpp firmware/queues.cpp firmware/rdma.cpp
  firmware/resources.cpp
  network/offload.cpp network/switch.cpp
  vfio/config_space.cpp vfio/connection.cpp vfio/guest_memory.cpp vfio/server.cpp)
target_link_libraries(mana_sim_pci PUBLIC mana_sim_adapter mana_sim_protocol)

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

find_package(CLI11 REQUIRED)
find_library(PCAP_LIBRARY pcap REQUIRED)

add_library(mana_sim_tool STATIC
  capture.cpp connection.cpp daemon_process.cpp debugger.cpp device.cpp environment.cpp run.cpp
  values.cpp watch.cpp)
target_link_libraries(mana_sim_tool PUBLIC mana_sim_daemon PRIVATE mana_sim_pci ${PCAP_LIBRARY})
file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(mana_sim_tool PRIVATE
  MANA_INSTALLED_LIBRARIES="${libraries_from_programs}/mana-sim"
  MANA_PROVIDER_SUFFIX="-rdmav${IBVERBS_PABI}.so")

add_executable(mana-sim main.cpp)
target_link_libraries(mana-sim PRIVATE mana_sim_tool CLI11::CLI11)
target_compile_definitions(mana-sim PRIVATE MANA_VERSION="${PROJECT_VERSION}")
add_dependencies(mana-sim mana_sim_preload)
if(TARGET mana)
  add_dependencies(mana-sim mana)
endif()

# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# What `cmake --install` lays out. Its components are provider, check, development and simulator.

# install_links(FOLDER COMPONENT name...) links to the provider from a folder just below it.
function(install_links folder component)
  get_target_property(version mana VERSION)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/install)
  foreach(name IN LISTS ARGN)
    set(link ${PROJECT_BINARY_DIR}/install/${name})
    file(CREATE_LINK ../libmana.so.${version} ${link} SYMBOLIC)
    install(FILES ${link} DESTINATION ${folder} COMPONENT ${component})
  endforeach()
endfunction()

# install_manual(COMPONENT page...)
function(install_manual component)
  foreach(page IN LISTS ARGN)
    string(REGEX MATCH "[0-9]$" section ${page})
    install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} COMPONENT ${component})
  endforeach()
endfunction()

# These files name the prefix, which `cmake --install --prefix` can still change.
function(install_generated generator component)
  install(CODE "
    set(CMAKE_INSTALL_LIBDIR [==[${CMAKE_INSTALL_LIBDIR}]==])
    set(CMAKE_INSTALL_INCLUDEDIR [==[${CMAKE_INSTALL_INCLUDEDIR}]==])
    set(CMAKE_INSTALL_SYSCONFDIR [==[${CMAKE_INSTALL_SYSCONFDIR}]==])
    set(PROJECT_SOURCE_DIR [==[${PROJECT_SOURCE_DIR}]==])
    set(PROJECT_VERSION ${PROJECT_VERSION})
    include([==[${PROJECT_SOURCE_DIR}/cmake/install_generated.cmake]==])
    ${generator}()" COMPONENT ${component})
endfunction()

install(TARGETS mana LIBRARY COMPONENT provider NAMELINK_COMPONENT development)
install_links(${CMAKE_INSTALL_LIBDIR}/libibverbs provider ${PROVIDER_LINKS})
install_generated(write_driver_file provider)
if(TARGET mana-check)
  # It finds an rdma-core outside the system's folders again.
  set_target_properties(mana-check PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS mana-check RUNTIME COMPONENT check)
  install_manual(check man/mana-check.1)
endif()

install(FILES include/infiniband/manadv.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/infiniband
        COMPONENT development)
install_generated(write_pkg_config_file development)
file(GLOB library_pages CONFIGURE_DEPENDS man/*.3 man/*.7)
install_manual(development ${library_pages})
if(TARGET mana_static)
  install(FILES ${PROJECT_BINARY_DIR}/lib/libmana.a TYPE LIB COMPONENT development)
endif()

if(TARGET mana-sim)
  # mana-sim puts this folder first on its programs' library path, so it holds nothing else.
  set(simulator_libdir ${CMAKE_INSTALL_LIBDIR}/mana-sim)
  install(TARGETS mana-sim RUNTIME COMPONENT simulator)
  install(TARGETS mana_sim_preload LIBRARY DESTINATION ${simulator_libdir} COMPONENT simulator)
  install_links(${simulator_libdir} simulator libmana.so.1 ${PROVIDER_LINKS})
  install_manual(simulator man/mana-sim.1)
endif()

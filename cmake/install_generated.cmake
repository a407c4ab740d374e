# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Runs during `cmake --install`, and writes the files that name the prefix.

# An install script sees the prefix / as empty.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
foreach(folder LIBDIR INCLUDEDIR SYSCONFDIR)
  string(TOLOWER ${folder} name)
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_${folder} BASE_DIRECTORY "${prefix}" OUTPUT_VARIABLE ${name})
endforeach()
if(sysconfdir STREQUAL "/usr/etc")
  set(sysconfdir /etc)
endif()

function(install_text path text)
  message(STATUS "Installing: $ENV{DESTDIR}${path}")
  file(WRITE "$ENV{DESTDIR}${path}" "${text}")
  file(CHMOD "$ENV{DESTDIR}${path}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} "${path}" PARENT_SCOPE)
endfunction()

# With an absolute path, the file selects this copy from any libibverbs' configuration folder.
macro(write_driver_file)
  set(driver "${libdir}/libibverbs/libmana")
  if(driver MATCHES "[ \t\n]")
    message(WARNING "A driver file cannot name a path with white space, so only a libibverbs in "
                    "${libdir} will find this provider by itself.")
    set(driver mana)
  endif()
  install_text("${sysconfdir}/libibverbs.d/mana.driver" "driver ${driver}\n")
endmacro()

function(pkg_config_text result)
  foreach(name prefix libdir includedir)
    string(REGEX REPLACE "([ \t#'\"])" "\\\\\\1" ${name} "${${name}}")
  endforeach()
  file(READ "${PROJECT_SOURCE_DIR}/pkgconfig/libmana.pc.in" template)
  string(CONFIGURE "${template}" text @ONLY)
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

macro(write_pkg_config_file)
  pkg_config_text(text)
  install_text("${libdir}/pkgconfig/libmana.pc" "${text}")
endmacro()

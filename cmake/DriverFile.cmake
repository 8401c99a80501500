# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# Installs uhca.driver. Run by `cmake --install`, which may be given a prefix of its own.

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
get_filename_component(stem "${provider_dir}/libuhca" ABSOLUTE BASE_DIR "${prefix}")
# The system's libibverbs reads /etc alone. One that is installed in another prefix reads that one's.
if(prefix MATCHES "^(/|/usr|/usr/local)$")
  set(prefix /)
endif()
get_filename_component(directory "${sysconf_dir}/libibverbs.d" ABSOLUTE BASE_DIR "${prefix}")
# libibverbs ends a path at a blank. Given a bare name, it searches the library path.
if(stem MATCHES "[ \t]")
  set(stem uhca)
endif()

# Written in place: the build directory may be another user's, or in use by another installation.
message(STATUS "Installing: $ENV{DESTDIR}${directory}/uhca.driver")
file(INSTALL DESTINATION "${directory}" TYPE DIRECTORY FILES "")
file(WRITE "$ENV{DESTDIR}${directory}/uhca.driver" "driver ${stem}\n")
file(CHMOD "$ENV{DESTDIR}${directory}/uhca.driver"
     PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${directory}/uhca.driver")

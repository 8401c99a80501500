# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)

add_executable(without-process-vm without-process-vm.c)
target_link_libraries(without-process-vm PRIVATE PkgConfig::SECCOMP)
set_target_properties(without-process-vm PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

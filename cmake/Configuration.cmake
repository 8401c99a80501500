# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# The build's options, and build-config.h, which records them.

option(UHCA_WERROR "Treat warnings as errors" OFF)
set(UHCA_SANITIZE "" CACHE STRING "What to pass to -fsanitize=: address,undefined or thread")
set(UHCA_TEST_WRAPPER "" CACHE STRING "A command, as a list, to run test programs under: valgrind")
set(UHCA_PROVIDER_SUBDIR "" CACHE STRING
    "Where in the library directory to install the provider; packages use libibverbs")

if(UHCA_WERROR)
  add_compile_options(-Werror)
endif()

# The data path crosses files, and is only fast when they are optimised together.
set(lto OFF)
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug" AND NOT UHCA_SANITIZE)
  set(lto ON)
endif()
option(CMAKE_INTERPROCEDURAL_OPTIMIZATION "Link-time optimisation" ${lto})

set(UHCA_PROVIDER_DIR ${CMAKE_INSTALL_LIBDIR}/${UHCA_PROVIDER_SUBDIR})
file(RELATIVE_PATH uhca_bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(uhca_bin_to_provider ${uhca_bin_to_lib}/${UHCA_PROVIDER_SUBDIR})

function(yes_or_no variable)
  if(${ARGN})
    set(${variable} yes PARENT_SCOPE)
  else()
    set(${variable} no PARENT_SCOPE)
  endif()
endfunction()

find_path(VALGRIND_INCLUDE_DIR valgrind/memcheck.h REQUIRED)
yes_or_no(debug CMAKE_BUILD_TYPE STREQUAL "Debug")
yes_or_no(lto CMAKE_INTERPROCEDURAL_OPTIMIZATION)
yes_or_no(valgrind NOT CMAKE_C_FLAGS MATCHES "-DNVALGRIND")
set(sanitizers none)
if(UHCA_SANITIZE)
  set(sanitizers ${UHCA_SANITIZE})
endif()
string(JOIN " " uhca_configuration version=${PROJECT_VERSION} build=${CMAKE_BUILD_TYPE}
       debug=${debug} lto=${lto} sanitizers=${sanitizers} valgrind=${valgrind})
configure_file(cmake/build-config.h.in include/build-config.h @ONLY)

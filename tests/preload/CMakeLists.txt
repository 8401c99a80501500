# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
uhca_test_program(trampoline)
uhca_test_program(device_files)

# Stand-ins for other tools, for neighbours.sh.
if(NOT UHCA_SANITIZE)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
  set(CMAKE_C_VISIBILITY_PRESET default)
  foreach(neighbour IN ITEMS allocator earliest tracer)
    add_library(${neighbour} MODULE ${neighbour}.c)
    target_link_libraries(${neighbour} PRIVATE ${CMAKE_DL_LIBS})
  endforeach()
  target_link_options(earliest PRIVATE LINKER:-z,initfirst)

  add_executable(asan-program asan-program.c)
  target_compile_options(asan-program PRIVATE -fsanitize=address)
  target_link_options(asan-program PRIVATE -fsanitize=address)
  target_link_libraries(asan-program PRIVATE PkgConfig::IBVERBS)
  uhca_script_tests(neighbours)
endif()

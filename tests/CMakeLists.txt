# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

# uhca_add_test(NAME [TIMEOUT seconds] [LABELS label...] [ENVIRONMENT name=value...] COMMAND ...)
#
# Runs COMMAND under `uhca run`, on a fabric of its own. Exit status 77 is a skip. Labels:
#   slow   only in `./build.sh test-all`
#   plain  not under valgrind or the sanitizers
function(uhca_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "LABELS;ENVIRONMENT;COMMAND")
  if(NOT TARGET uhca-provider)
    return()
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  string(MD5 fabric "${CMAKE_BINARY_DIR}/${name}")
  string(SUBSTRING ${fabric} 0 12 fabric)
  add_test(NAME ${name} COMMAND ${CMAKE_BINARY_DIR}/bin/uhca run --fabric test-${fabric} --
                                ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77
                       LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}")
endfunction()

# uhca_test_program(NAME [ALSO_DENIED] [TIMEOUT seconds] [LABELS label...] [SOURCES file...])
#
# Builds test-NAME from NAME.c and the harness, and registers each TEST(name, label...) in NAME.c
# as NAME.name. ALSO_DENIED adds NAME.name.denied, in which process_vm_* fails.
function(uhca_test_program program)
  cmake_parse_arguments(PARSE_ARGV 1 arg ALSO_DENIED TIMEOUT "LABELS;SOURCES")
  add_executable(test-${program} ${program}.c ${arg_SOURCES})
  target_link_libraries(test-${program} PRIVATE uhca-testlib)
  set_target_properties(test-${program} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${program}.c)
  file(STRINGS ${program}.c declarations REGEX "^TEST\\(")
  foreach(declaration IN LISTS declarations)
    string(REGEX MATCHALL "[a-z0-9_]+" labels "${declaration}")
    list(POP_FRONT labels test)
    set(common TIMEOUT ${arg_TIMEOUT}
               COMMAND ${UHCA_TEST_WRAPPER} $<TARGET_FILE:test-${program}> ${test}
               LABELS ${arg_LABELS} ${labels})
    uhca_add_test(${program}.${test} ${common})
    if(arg_ALSO_DENIED)
      uhca_add_test(${program}.${test}.denied ENVIRONMENT TEST_DENY_PROCESS_VM=1 ${common} plain)
    endif()
  endforeach()
endfunction()

add_subdirectory(lib)
add_subdirectory(cli)
add_subdirectory(packaging)
add_subdirectory(preload)
add_subdirectory(provider)
add_subdirectory(device)
add_subdirectory(memwatch)
add_subdirectory(check)
add_subdirectory(tools)
add_subdirectory(cm)
add_subdirectory(stacks)
add_subdirectory(verbs)
add_subdirectory(network)
add_subdirectory(fuzz)
add_subdirectory(releases)
add_subdirectory(rxe)
add_subdirectory(trust)

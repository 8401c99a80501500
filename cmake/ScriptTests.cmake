# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

# uhca_script_tests(NAME [TIMEOUT seconds] [LABELS label...])
#
# Registers each function test_x() of NAME.sh as NAME.x; see tests/lib/script.sh. They run stock
# programs, which have no sanitizer runtime, so all are labelled plain.
function(uhca_script_tests script)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT LABELS)
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  list(APPEND arg_LABELS plain)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script}.sh)
  file(STRINGS ${script}.sh functions REGEX "^test_[a-z0-9_]+\\(\\)")
  foreach(function IN LISTS functions)
    string(REGEX REPLACE "^test_([a-z0-9_]+).*" "\\1" test "${function}")
    add_test(NAME ${script}.${test} COMMAND bash ${PROJECT_SOURCE_DIR}/tests/lib/script.sh
             ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh test_${test})
    set_tests_properties(${script}.${test} PROPERTIES TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77
                         LABELS "${arg_LABELS}")
  endforeach()
endfunction()

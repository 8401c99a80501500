# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
add_library(uhca-test-reports STATIC reports.c)
target_link_libraries(uhca-test-reports PUBLIC uhca-test-replace)

foreach(program check-misuse check-stale)
  uhca_test_program(${program})
  target_link_libraries(test-${program} PRIVATE uhca-test-reports)
  # So that each function shows in the stacks.
  target_compile_options(test-${program} PRIVATE -O0)
endforeach()

target_compile_definitions(test-check-stale PRIVATE NAIVE_CACHE="$<TARGET_FILE:naive-cache>")

uhca_script_tests(check-command)

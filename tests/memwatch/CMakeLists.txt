# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# The ways to replace pages, which the tests of --check use too.
add_library(uhca-test-replace STATIC replace.c)
target_link_libraries(uhca-test-replace PUBLIC uhca-testlib uhca-memwatch)

foreach(program intervals regcache stale watch watch-races)
  uhca_test_program(${program})
  target_link_libraries(test-${program} PRIVATE uhca-test-replace uhca-memwatch-core)
endforeach()

# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

# These also run on uhca0, here on the host.
uhca_test_program(two-rings)
uhca_test_program(ip-multicast)
uhca_test_program(stale-guard)
target_link_libraries(test-stale-guard PRIVATE uhca-test-replace)

# guest_test(NAME LABEL PART...): one boot of the guest; see guest.py.
function(guest_test name label)
  add_test(NAME rxe.${name}
           COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/guest.py ${CMAKE_BINARY_DIR} ${ARGN})
  set_tests_properties(rxe.${name} PROPERTIES TIMEOUT 1800 SKIP_RETURN_CODE 77 LABELS "plain;${label}"
                       RESOURCE_LOCK guest PROCESSORS 2
                       ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools)
endfunction()

guest_test(short "" switching doctor other_user srq_pingpong rping
           "verbs=^(two-rings|ip-multicast|stale-guard)")
guest_test(pingpongs slow all_pingpongs)
guest_test(rdma-core-suite slow python_suite)
guest_test(stale slow naive_cache "verbs=^(stale-guard|regcache)")
guest_test(verbs slow verbs=.)

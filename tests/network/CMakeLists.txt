# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
set(hosts ${CMAKE_CURRENT_SOURCE_DIR}/hosts)
set(two_hosts ${hosts} 2 env TEST_PEER_HOST=/run/netns/2)

set(UHCA_TEST_WRAPPER ${two_hosts} ${UHCA_TEST_WRAPPER})
uhca_test_program(repair LABELS plain)

# The verbs tests again, with their peers on another host and all other traffic over TCP too.
# Left out: what is about the cost of shared memory, and multicast.
function(over_tcp label)
  foreach(program IN LISTS ARGN)
    uhca_add_test(tcp.${program} LABELS ${label} ENVIRONMENT UHCA_LOCAL_TCP=1
                  COMMAND ${UHCA_TEST_WRAPPER} $<TARGET_FILE:test-${program}>)
  endforeach()
endfunction()
over_tcp("" atomic faults rdma send)
over_tcp(slow cq cq_ex device drain events fork largest limits progress protection qp queues
         regions retry revoke sizes srq srq_model srq_refill threads unreliable windows wr xrc)

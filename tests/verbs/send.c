// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Sends and receives on RC. */
#include "tests/lib/test.h"

TEST(send_reaches_a_qp_of_the_same_process)
{
	PAIR(a, b);

	assert_delivers(a, b);
	assert_delivers(b, a);
}

TEST(send_reaches_another_process)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer);

	if (peer->in_child) {
		post_recv(ep, .id = 1);
		expect_received(ep, 1);
		assert_pattern(ep->buffer, LENGTH, 7);
	} else {
		fill(ep->buffer, LENGTH, 7);
		perform(ep);
	}
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Posting to send and receive queues: capacity, signaling and flushing. */
#include "tests/lib/test.h"

#define DEPTH 256

TEST(list_longer_than_the_send_queue_is_posted_up_to_the_excess)
{
	PAIR(a, b, .depth = DEPTH);
	uint32_t room = a->cap.max_send_wr;
	struct ibv_send_wr *bad, *list = OWN(calloc(room + 1, sizeof(*list)));

	for (uint32_t i = 0; i <= room; i++)
		list[i] = (struct ibv_send_wr){ .wr_id = i,
						.next = i < room ? &list[i + 1] : NULL,
						.opcode = IBV_WR_SEND,
						.send_flags = IBV_SEND_SIGNALED };
	assert_int_equal(ibv_post_send(a->qp, list, &bad), ENOMEM);
	assert_ptr_equal(bad, &list[room]);
	for (uint32_t i = 0; i < room; i++) {
		post_recv(b);
		expect_received(b, 0);
		expect_sent(a, i);
	}
	expect_no_wc(a->send_cq);
}

static void overfill_receive_queue(struct ibv_srq *srq)
{
	struct endpoint *a = make_endpoint(), *b = make_endpoint(.depth = DEPTH, .srq = srq);
	struct ibv_srq_attr attr = { .max_wr = b->cap.max_recv_wr };
	struct ibv_recv_wr *bad, *list;

	connect_pair(a, b);
	if (srq)
		assert_ok(ibv_query_srq(srq, &attr));
	list = OWN(calloc(attr.max_wr + 1, sizeof(*list)));
	for (uint32_t i = 0; i < attr.max_wr; i++)
		list[i] = (struct ibv_recv_wr){ .wr_id = i, .next = &list[i + 1] };
	assert_int_equal(srq ? ibv_post_srq_recv(srq, list, &bad)
			     : ibv_post_recv(b->qp, list, &bad),
			 ENOMEM);
	assert_ptr_equal(bad, &list[attr.max_wr]);
	for (uint32_t i = 0; i < attr.max_wr; i++) {
		perform(a, .num_sge = 0);
		expect_received(b, i);
	}
}

TEST(list_longer_than_the_receive_queue_is_posted_up_to_the_excess)
{
	overfill_receive_queue(NULL);
}

TEST(list_longer_than_the_srq_is_posted_up_to_the_excess)
{
	overfill_receive_queue(make_srq(DEPTH + 1));
}

TEST(list_stops_at_its_first_bad_request)
{
	PAIR(a, b);
	struct ibv_send_wr *bad, list[3];

	for (int i = 0; i < 3; i++) {
		list[i] = (struct ibv_send_wr){ .wr_id = i,
						.next = i < 2 ? &list[i + 1] : NULL,
						.opcode = i == 1 ? 99 : IBV_WR_SEND,
						.send_flags = IBV_SEND_SIGNALED };
		post_recv(b);
	}
	assert_true(ibv_post_send(a->qp, list, &bad) > 0);
	assert_ptr_equal(bad, &list[1]);
	expect_sent(a, 0);
	expect_no_wc(a->send_cq);
}

TEST(requests_beyond_the_capabilities_are_refused)
{
	PAIR(a, b, .sges = 2, .max_inline = 64);
	struct ibv_sge sges[64] = { 0 };

	/* The manual names no error number, and providers differ. */
	assert_true(try_send(a, .sges = sges, .num_sge = a->cap.max_send_sge + 1) > 0);
	assert_true(try_recv(b, .sges = sges, .num_sge = b->cap.max_recv_sge + 1) > 0);
	assert_true(try_send(a, .sges = sges, .num_sge = -1) > 0);
	assert_true(try_recv(b, .sges = sges, .num_sge = -1) > 0);
	assert_true(try_send(a, .flags = IBV_SEND_INLINE, .length = a->cap.max_inline_data + 1) >
		    0);
	sges[0] = sges[1] = sge_of(a->mr, 0, 1U << 31);
	assert_true(try_send(a, .flags = IBV_SEND_INLINE, .sges = sges, .num_sge = 2) > 0);
	assert_delivers(a, b);
}

TEST(only_signaled_sends_complete)
{
	PAIR(a, b);

	for (int id = 0; id < 8; id++) {
		post_recv(b);
		post_send(a, .id = id, .flags = id % 3 == 2 ? IBV_SEND_SIGNALED : 0);
		expect_received(b, 0);
	}
	expect_sent(a, 2);
	expect_sent(a, 5);
	expect_no_wc(a->send_cq);
}

TEST(signal_all_completes_every_send)
{
	PAIR(a, b, .signal_all = true);

	post_recv(b);
	perform(a, .flags = 0);
}

TEST(send_slots_return_only_when_a_later_completion_is_polled)
{
	PAIR(a, b, .depth = 8);

	needs_uhca0("holds send slots as hardware does");
	for (int round = 0; round < 3; round++) {
		for (uint32_t left = a->cap.max_send_wr; left; left--) {
			post_recv(b);
			post_send(a, .flags = left == 1 ? IBV_SEND_SIGNALED : 0);
			expect_received(b, 0);
		}
		settle();
		assert_int_equal(try_send(a), ENOMEM);
		expect_sent(a, 0);
	}
}

static void flush_after(int messages)
{
	PAIR(a, b, .depth = 8);

	for (int i = 0; i < messages; i++) {
		assert_delivers(a, b);
		assert_delivers(b, a);
	}
	for (int id = 0; id < 4; id++)
		post_recv(a, .id = id);
	move_to(a, IBV_QPS_ERR);
	post_send(a, .id = 10);
	post_recv(a, .id = 4);
	for (int id = 0; id < 5; id++)
		assert_int_equal(expect_wc(a->recv_cq, id, IBV_WC_WR_FLUSH_ERR).qp_num,
				 a->self.qpn);
	expect_wc(a->send_cq, 10, IBV_WC_WR_FLUSH_ERR);
	expect_no_wc(a->recv_cq);
}

TEST(error_state_flushes_old_and_new_requests_in_order)
{
	flush_after(0);
}

TEST(flushing_works_after_the_queues_have_wrapped)
{
	flush_after(3 * 8 + 1);
}

TEST(unsignaled_sends_are_flushed_too)
{
	PAIR(a, b);

	for (int id = 0; id < 3; id++)
		post_send(a, .id = id, .flags = 0);
	move_to(a, IBV_QPS_ERR);
	for (int id = 0; id < 3; id++)
		expect_wc(a->send_cq, id, IBV_WC_WR_FLUSH_ERR);
}

TEST(failed_send_completes_after_the_good_ones_and_flushes_the_rest)
{
	PAIR(a, b);

	post_recv(a, .id = 9);
	post_send(a, .id = 1);
	post_send(a, .id = 2, .lkey = ~a->mr->lkey, .flags = 0);
	post_send(a, .id = 3);
	for (int id = 1; id <= 3; id++)
		post_recv(b, .id = id);
	expect_sent(a, 1);
	expect_wc(a->send_cq, 2, IBV_WC_LOC_PROT_ERR);
	expect_wc(a->send_cq, 3, IBV_WC_WR_FLUSH_ERR);
	expect_wc(a->recv_cq, 9, IBV_WC_WR_FLUSH_ERR);
	expect_received(b, 1);
	expect_no_wc(b->recv_cq);
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * What goes wrong when completions wait in two rings, the kernel's and the provider's, and what
 * the stock Soft-RoCE provider gets wrong. Any device must pass.
 */
#include "tests/lib/test.h"

/* A send completes after the receive that it filled. */
static void deliver(struct endpoint *from, struct endpoint *to, unsigned int first,
		    unsigned int count)
{
	for (unsigned int id = first; id < first + count; id++) {
		post_recv(to, .id = id);
		perform(from);
	}
	settle();
}

TEST(short_poll_means_empty)
{
	PAIR(a, b);
	struct ibv_wc wc[16];

	deliver(a, b, 0, 3);
	expect_received(b, 0);
	deliver(a, b, 3, 3);
	assert_int_equal(ibv_poll_cq(b->recv_cq, ARRAY_SIZE(wc), wc), 5);
	for (int i = 0; i < 5; i++)
		assert_int_equal(wc[i].wr_id, i + 1);
}

TEST(resize_keeps_seen_and_unseen_completions)
{
	struct endpoint *a = make_endpoint(), *b = make_endpoint(.recv_cq = make_cq(15));

	connect_pair(a, b);
	deliver(a, b, 0, 6);
	expect_received(b, 0);
	deliver(a, b, 6, 5);
	assert_int_equal(ibv_resize_cq(b->recv_cq, 7), EINVAL);
	assert_ok(ibv_resize_cq(b->recv_cq, 60));
	deliver(a, b, 11, 40);
	for (int id = 1; id < 51; id++)
		expect_received(b, id);
	expect_no_wc(b->recv_cq);
}

TEST(reset_purges_seen_and_unseen_completions)
{
	struct ibv_cq *cq = make_cq(63);
	struct ibv_srq *srq = make_srq(8);
	struct endpoint *a = make_endpoint(), *b = make_endpoint(.recv_cq = cq, .srq = srq);
	struct endpoint *c = make_endpoint(), *d = make_endpoint(.recv_cq = cq, .srq = srq);

	connect_pair(a, b);
	connect_pair(c, d);
	deliver(a, b, 0, 3);
	expect_received(b, 0);
	deliver(c, d, 3, 1);
	deliver(a, b, 4, 3);
	move_to(b, IBV_QPS_RESET);

	expect_received(d, 3);
	expect_no_wc(cq);
	for (int i = 0; i < 8; i++)
		post_recv(d);
	assert_int_equal(try_recv(d), ENOMEM);
}

TEST(receive_posted_after_a_failure_is_flushed)
{
	PAIR(a, b);

	complete(a, IBV_WC_REM_ACCESS_ERR, WRITE, .rkey = a->remote.rkey ^ 1);
	for (int id = 0; id < 3; id++) {
		post_recv(a, .id = id);
		expect_wc(a->recv_cq, id, IBV_WC_WR_FLUSH_ERR);
	}
}

TEST(receive_posted_before_the_failure_is_polled_is_flushed)
{
	PAIR(a, b);

	post_send(a, WRITE, .rkey = a->remote.rkey ^ 1, .id = 1);
	wait_for(state_of(a) == IBV_QPS_ERR);
	settle();
	post_recv(a, .id = 2);
	expect_wc(a->send_cq, 1, IBV_WC_REM_ACCESS_ERR);
	expect_wc(a->recv_cq, 2, IBV_WC_WR_FLUSH_ERR);
}

TEST(receives_are_flushed_once_a_query_has_shown_the_failure)
{
	PAIR(a, b);

	/* With no receive posted, the target fails without a completion. */
	complete(a, IBV_WC_REM_ACCESS_ERR, WRITE, .rkey = a->remote.rkey ^ 1);
	settle();
	post_recv(b, .id = 1);
	wait_for(state_of(b) == IBV_QPS_ERR);
	expect_wc(b->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
	post_recv(b, .id = 2);
	expect_wc(b->recv_cq, 2, IBV_WC_WR_FLUSH_ERR);
}

static void send_uneven_list(bool is_inline)
{
	PAIR(a, b, .sges = 3, .max_inline = 64, .send_ops = IBV_QP_EX_WITH_SEND);
	struct ibv_sge sges[] = { sge_of(a->mr, 0, 8), sge_of(a->mr, 8, 24),
				  sge_of(a->mr, 32, 16) };
	struct ibv_data_buf pieces[] = { { a->buffer, 8 },
					 { a->buffer + 8, 24 },
					 { a->buffer + 32, 16 } };

	for (int i = 0; i < 48; i++)
		a->buffer[i] = i + 1;
	post_recv(b);
	ibv_wr_start(a->qpx);
	a->qpx->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(a->qpx);
	if (is_inline)
		ibv_wr_set_inline_data_list(a->qpx, 3, pieces);
	else
		ibv_wr_set_sge_list(a->qpx, 3, sges);
	assert_ok(ibv_wr_complete(a->qpx));

	assert_int_equal(expect_received(b, 0).byte_len, 48);
	assert_memory_equal(b->buffer, a->buffer, 48);
}

TEST(uneven_sge_list_arrives_whole)
{
	send_uneven_list(false);
}

TEST(uneven_inline_list_arrives_whole)
{
	send_uneven_list(true);
}

TEST(drained_extended_cq_is_empty)
{
	struct ibv_cq_ex *cq =
		ibv_create_cq_ex(context(), &(struct ibv_cq_init_attr_ex){ .cqe = 15 });
	struct ibv_poll_cq_attr attr = { 0 };
	struct endpoint *a = make_endpoint(),
			*b = make_endpoint(.recv_cq = OWN(ibv_cq_ex_to_cq(cq)));

	connect_pair(a, b);
	deliver(a, b, 0, 2);
	assert_ok(ibv_start_poll(cq, &attr));
	assert_ok(ibv_next_poll(cq));
	assert_int_equal(cq->wr_id, 1);
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
	assert_int_equal(ibv_start_poll(cq, &attr), ENOENT);
}

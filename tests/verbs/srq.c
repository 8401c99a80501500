// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Shared receive queues. */
#include "tests/lib/test.h"

/* Declares a sender, and a receiver on an SRQ. */
#define SRQ_PAIR(sender, receiver, ...)                                                    \
	struct endpoint *sender = make_endpoint(), *receiver = make_endpoint(__VA_ARGS__); \
	connect_pair(sender, receiver)

static struct ibv_srq_attr query(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	assert_ok(ibv_query_srq(srq, &attr));
	return attr;
}

static int arm(struct ibv_srq *srq, uint32_t limit)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = limit }, IBV_SRQ_LIMIT);
}

static int resize(struct ibv_srq *srq, uint32_t max_wr)
{
	needs_capability(IBV_DEVICE_SRQ_RESIZE);
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = max_wr }, IBV_SRQ_MAX_WR);
}

static void post(struct endpoint *receiver, uint32_t first, uint32_t count)
{
	for (size_t id = first; id < first + count; id++)
		post_recv(receiver, .id = id, .offset = id * LENGTH);
}

static void send_numbered(struct endpoint *sender, uint32_t first, uint32_t count)
{
	for (uint32_t id = first; id < first + count; id++) {
		fill(sender->buffer, LENGTH, id);
		perform(sender);
	}
}

static void take(struct endpoint *receiver, uint32_t first, uint32_t count)
{
	for (size_t id = first; id < first + count; id++) {
		assert_int_equal(expect_received(receiver, id).qp_num, receiver->self.qpn);
		assert_pattern(receiver->buffer + id * LENGTH, LENGTH, id);
	}
}

static void consume(struct endpoint *sender, struct endpoint *receiver, uint32_t first,
		    uint32_t count)
{
	send_numbered(sender, first, count);
	take(receiver, first, count);
}

static void assert_room(struct endpoint *receiver, uint32_t first, uint32_t room)
{
	post(receiver, first, room);
	assert_int_equal(try_recv(receiver), ENOMEM);
}

TEST(every_reported_slot_is_usable)
{
	static const uint32_t sizes[] = { 1, 2, 15, 16, 17, 100 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		SRQ_PAIR(a, b, .srq = make_srq(sizes[i]));
		uint32_t size = query(b->options.srq).max_wr;

		assert_true(size >= sizes[i]);
		for (int round = 0; round < 3; round++) {
			assert_room(b, 0, size);
			consume(a, b, 0, size);
		}
	}
}

TEST(limit_fires_once_and_disarms)
{
	struct ibv_srq *srq = make_srq(16);

	SRQ_PAIR(a, b, .srq = srq);
	post(b, 0, 16);
	assert_int_equal(query(srq).srq_limit, 0);
	assert_ok(arm(srq, 4));
	consume(a, b, 0, 12);
	expect_no_event();
	assert_int_equal(query(srq).srq_limit, 4);
	consume(a, b, 12, 1);
	expect_event(IBV_EVENT_SRQ_LIMIT_REACHED, srq);
	assert_int_equal(query(srq).srq_limit, 0);
	post(b, 16, 13);
	consume(a, b, 13, 13);
	expect_no_event();
	assert_ok(arm(srq, 2));
	consume(a, b, 26, 2);
	expect_event(IBV_EVENT_SRQ_LIMIT_REACHED, srq);
}

TEST(limit_counts_consumed_requests_not_polled_ones)
{
	struct ibv_srq *srq = make_srq(4);

	SRQ_PAIR(a, b, .srq = srq);
	post(b, 0, 4);
	assert_ok(arm(srq, 4));
	send_numbered(a, 0, 1);
	expect_event(IBV_EVENT_SRQ_LIMIT_REACHED, srq);
}

TEST(limit_0_disarms)
{
	struct ibv_srq *srq = make_srq(4);

	SRQ_PAIR(a, b, .srq = srq);
	post(b, 0, 4);
	assert_ok(arm(srq, 2));
	assert_ok(arm(srq, 0));
	consume(a, b, 0, 4);
	expect_no_event();
}

TEST(limit_given_at_creation_is_ignored)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 8, .max_sge = 1, .srq_limit = 4 } };

	needs_uhca0("follows the manual here");
	assert_int_equal(query(OWN(ibv_create_srq(domain(), &init))).srq_limit, 0);
}

TEST(growing_keeps_posted_requests)
{
	SRQ_PAIR(a, b, .srq = make_srq(8));

	post(b, 0, 6);
	assert_ok(resize(b->options.srq, 64));
	post(b, 6, 58);
	consume(a, b, 0, 64);
}

TEST(every_slot_is_usable_after_a_resize)
{
	struct ibv_srq *srq = make_srq(8);

	SRQ_PAIR(a, b, .srq = srq);
	assert_ok(resize(srq, 100));
	assert_true(query(srq).max_wr >= 100);
	assert_room(b, 0, query(srq).max_wr);
	consume(a, b, 0, query(srq).max_wr);
}

TEST(resizing_keeps_unpolled_completions)
{
	struct ibv_srq *srq = make_srq(32);

	SRQ_PAIR(a, b, .srq = srq);
	post(b, 0, 32);
	consume(a, b, 0, 26);
	send_numbered(a, 26, 3);
	assert_ok(resize(srq, 6));
	take(b, 26, 1);
	assert_ok(resize(srq, 50));
	take(b, 27, 2);
	assert_room(b, 32, query(srq).max_wr - 3);
	consume(a, b, 29, 50);
}

TEST(invalid_modification_changes_nothing)
{
	struct ibv_srq *srq = make_srq(8);
	struct ibv_srq_attr before, after, both = { .max_wr = 64, .srq_limit = 1000 };

	SRQ_PAIR(a, b, .srq = srq);
	post(b, 0, 6);
	assert_ok(arm(srq, 2));
	before = query(srq);
	assert_int_equal(resize(srq, 4), EINVAL);
	assert_int_equal(resize(srq, 0), EINVAL);
	assert_int_equal(resize(srq, UINT32_MAX), EINVAL);
	assert_int_equal(arm(srq, before.max_wr + 1), EINVAL);
	assert_int_equal(ibv_modify_srq(srq, &both, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), EINVAL);
	assert_int_equal(ibv_modify_srq(srq, &before, IBV_SRQ_LIMIT << 1), EINVAL);
	after = query(srq);
	assert_memory_equal(&before, &after, sizeof(before));
	assert_room(b, 6, before.max_wr - 6);
	consume(a, b, 0, before.max_wr);
}

TEST(slots_return_in_any_order_from_qps_on_different_cqs)
{
	struct ibv_srq *srq = make_srq(4);

	SRQ_PAIR(a, slow, .srq = srq);
	SRQ_PAIR(b, fast, .srq = srq);
	post(slow, 0, 2);
	send_numbered(a, 0, 2);
	for (uint32_t id = 2; id < 100; id += 2) {
		post(fast, id, 2);
		consume(b, fast, id, 2);
	}
	take(slow, 0, 2);
}

TEST(failed_qp_announces_its_last_wqe_and_leaves_the_rest_to_others)
{
	struct ibv_srq *srq = make_srq(8);

	SRQ_PAIR(a, failing, .srq = srq);
	SRQ_PAIR(b, other, .srq = srq);
	post(other, 0, 8);
	move_to(failing, IBV_QPS_ERR);
	expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, failing->qp);
	move_to(failing, IBV_QPS_ERR);
	expect_no_event();
	expect_no_wc(failing->recv_cq);
	consume(b, other, 0, 8);
}

TEST(qp_without_an_srq_announces_no_last_wqe)
{
	PAIR(a, b);

	move_to(a, IBV_QPS_ERR);
	expect_no_event();
}

TEST(srq_in_use_cannot_be_destroyed)
{
	struct ibv_srq *srq = make_srq(8);

	SRQ_PAIR(a, b, .srq = srq);
	assert_int_equal(ibv_destroy_srq(srq), EBUSY);
	assert_delivers(a, b);
	DESTROY(b->qp);
	DESTROY(srq);
}

TEST(qp_on_an_srq_has_no_receive_queue)
{
	struct endpoint *ep = make_endpoint(.srq = make_srq(8));
	struct ibv_recv_wr wr = { 0 }, *bad;

	assert_int_equal(ibv_post_recv(ep->qp, &wr, &bad), EINVAL);
	assert_ptr_equal(bad, &wr);
}

TEST(empty_srq_makes_the_sender_wait)
{
	SRQ_PAIR(a, b, .srq = make_srq(8));

	post_send(a);
	expect_no_wc(a->send_cq);
	post_recv(b);
	expect_received(b, 0);
	expect_sent(a, 0);
}

TEST(completions_of_a_destroyed_qp_never_reach_its_successor)
{
	struct ibv_srq *srq = make_srq(8);
	struct ibv_cq *cq = make_cq(16);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .srq = srq, .cap = { 1, 0, 1 }, .qp_type = IBV_QPT_RC
	};
	int attempts = 2 * device_attr().orig_attr.max_qp;
	struct ibv_qp *successor;

	SRQ_PAIR(a, b, .srq = srq, .recv_cq = cq);
	post(b, 0, 4);
	send_numbered(a, 0, 4);
	DESTROY(b->qp);
	while ((successor = OWN(ibv_create_qp(domain(), &init)))->qp_num != b->self.qpn) {
		skip_unless(attempts--, "the device did not use the QP number again");
		DESTROY(successor);
	}
	expect_no_wc(cq);
	assert_room(b, 0, query(srq).max_wr);
}

TEST(purging_send_completions_frees_no_srq_slot)
{
	struct ibv_srq *srq = make_srq(4);
	struct ibv_cq *cq = make_cq(16);

	SRQ_PAIR(a, b, .srq = srq, .send_cq = cq, .recv_cq = cq);
	assert_room(b, 0, query(srq).max_wr);
	post_recv(a);
	post_send(b);
	expect_received(a, 0);
	send_numbered(a, 0, 1);
	DESTROY(b->qp);
	assert_room(b, 0, 1);
}

TEST(slot_of_a_half_received_message_returns_with_its_qp)
{
	const size_t length = 16 * MIB;
	struct peer *peer = peer_fork();
	struct ibv_srq *srq = make_srq(1);
	struct endpoint *ep = endpoint_to(peer, .srq = srq, .size = length);

	needs_uhca0("follows a region's address");
	if (peer->in_child) {
		assert_ok(mprotect(ep->buffer + length - PAGE, PAGE, PROT_NONE));
		complete(ep, IBV_WC_LOC_PROT_ERR, .length = length);
		peer_sync(peer);
		return;
	}
	assert_ok(arm(srq, 1));
	post_recv(ep, .length = length);
	expect_event(IBV_EVENT_SRQ_LIMIT_REACHED, srq);
	peer_sync(peer);
	DESTROY(ep->qp);
	assert_room(ep, 0, 1);
}

TEST(receives_use_the_srqs_domain_not_the_qps)
{
	struct ibv_pd *other = OWN(ibv_alloc_pd(context()));

	SRQ_PAIR(a, b, .srq = make_srq(2), .pd = other);
	post_recv(b, .id = 1, .local = a->buffer, .offset = LENGTH, .lkey = a->mr->lkey);
	post_recv(b, .id = 2);
	perform(a);
	expect_received(b, 1);
	complete(a, IBV_WC_REM_OP_ERR);
	expect_wc(b->recv_cq, 2, IBV_WC_LOC_PROT_ERR);
}

TEST(extended_srq_scatters_like_any_other)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = 4, .max_sge = 2 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_BASIC,
		.pd = domain(),
	};

	SRQ_PAIR(a, b, .srq = OWN(ibv_create_srq_ex(context(), &init)));
	struct ibv_sge sges[64] = { sge_of(b->mr, 100, 24), sge_of(b->mr, 0, 40) };

	assert_true(try_recv(b, .sges = sges, .num_sge = init.attr.max_sge + 1) > 0);
	post_recv(b, .sges = sges, .num_sge = 2);
	send_numbered(a, 0, 1);
	expect_received(b, 0);
	assert_memory_equal(b->buffer + 100, a->buffer, 24);
	assert_memory_equal(b->buffer, a->buffer + 24, 40);
}

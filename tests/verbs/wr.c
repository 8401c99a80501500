// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Posting with ibv_wr_*. */
#include "tests/lib/test.h"

#define SENDS .send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM

static struct ibv_qp_ex *next(struct endpoint *ep, uint64_t id)
{
	ep->qpx->wr_id = id;
	ep->qpx->wr_flags = IBV_SEND_SIGNALED;
	return ep->qpx;
}

static void set_data(struct endpoint *ep, size_t offset, uint32_t length)
{
	ibv_wr_set_sge(ep->qpx, ep->mr->lkey, ep->self.buffer + offset, length);
}

static void add_send(struct endpoint *ep, uint64_t id)
{
	ibv_wr_send(next(ep, id));
	set_data(ep, 0, LENGTH);
}

/* Also shows that the QP is as usable as before. */
static void assert_nothing_posted(struct endpoint *a, struct endpoint *b)
{
	assert_delivers(a, b);
	post_recv(b);
	expect_no_wc(b->recv_cq);
}

TEST(batch_of_every_operation_runs_in_order)
{
	static const enum ibv_wc_opcode opcodes[] = { IBV_WC_SEND,	 IBV_WC_RDMA_WRITE,
						      IBV_WC_RDMA_WRITE, IBV_WC_FETCH_ADD,
						      IBV_WC_COMP_SWAP,	 IBV_WC_RDMA_READ };
	PAIR(a, b, .send_ops = 2 * IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD - 1);
	uint64_t *words = (uint64_t *)a->buffer, remote = b->self.buffer;

	words[0] = 10;
	post_recv(b, .id = 1, .offset = 1000);
	post_recv(b, .id = 2);
	ibv_wr_start(a->qpx);
	ibv_wr_send_imm(next(a, 0), 7);
	set_data(a, 0, 8);
	ibv_wr_rdma_write(next(a, 1), b->mr->rkey, remote);
	set_data(a, 0, 8);
	ibv_wr_rdma_write_imm(next(a, 2), b->mr->rkey, remote + 8, 8);
	set_data(a, 0, 8);
	ibv_wr_atomic_fetch_add(next(a, 3), b->mr->rkey, remote, 5);
	set_data(a, 8, 8);
	ibv_wr_atomic_cmp_swp(next(a, 4), b->mr->rkey, remote, 15, 20);
	set_data(a, 16, 8);
	ibv_wr_rdma_read(next(a, 5), b->mr->rkey, remote);
	set_data(a, 24, 16);
	assert_ok(ibv_wr_complete(a->qpx));
	for (size_t id = 0; id < ARRAY_SIZE(opcodes); id++)
		assert_int_equal(expect_sent(a, id).opcode, opcodes[id]);
	assert_memory_equal(words, ((uint64_t[]){ 10, 10, 15, 20, 10 }), 40);
	assert_int_equal(expect_received(b, 1).imm_data, 7);
	assert_int_equal(expect_received(b, 2).imm_data, 8);
}

TEST(windows_can_be_bound_and_invalidated)
{
	PAIR(a, b, .mr_access = ACCESS_ALL | IBV_ACCESS_MW_BIND,
	     .send_ops = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV |
			 IBV_QP_EX_WITH_SEND_WITH_INV);
	struct ibv_mw *mw = OWN(ibv_alloc_mw(domain(), IBV_MW_TYPE_2));
	struct ibv_mw_bind_info info = { b->mr, b->self.buffer, LENGTH, IBV_ACCESS_REMOTE_WRITE };
	uint32_t first = ibv_inc_rkey(mw->rkey), second = ibv_inc_rkey(first);

	ibv_wr_start(b->qpx);
	ibv_wr_bind_mw(next(b, 0), mw, first, &info);
	ibv_wr_local_inv(next(b, 1), first);
	ibv_wr_bind_mw(next(b, 2), mw, second, &info);
	assert_ok(ibv_wr_complete(b->qpx));
	for (int id = 0; id < 3; id++)
		expect_sent(b, id);
	perform(a, WRITE, .rkey = second);
	post_recv(b);
	ibv_wr_start(a->qpx);
	ibv_wr_send_inv(next(a, 0), second);
	set_data(a, 0, 8);
	assert_ok(ibv_wr_complete(a->qpx));
	assert_int_equal(expect_received(b, 0).invalidated_rkey, second);
}

TEST(datagram_takes_its_address_before_or_after_its_data)
{
	PAIR(a, b, SENDS, .type = IBV_QPT_UD);

	post_recv(b, .length = 1000);
	post_recv(b, .length = 1000);
	ibv_wr_start(a->qpx);
	add_send(a, 0);
	ibv_wr_set_ud_addr(a->qpx, a->ah, b->self.qpn, QKEY);
	ibv_wr_send(next(a, 1));
	ibv_wr_set_ud_addr(a->qpx, a->ah, b->self.qpn, QKEY);
	set_data(a, 0, 8);
	assert_ok(ibv_wr_complete(a->qpx));
	assert_int_equal(expect_received(b, 0).byte_len, GRH_SIZE + LENGTH);
	assert_int_equal(expect_received(b, 0).byte_len, GRH_SIZE + 8);
}

TEST(uneven_sge_list_arrives_whole)
{
	PAIR(a, b, SENDS, .sges = 3);
	struct ibv_sge sges[] = { sge_of(a->mr, 0, 1), sge_of(a->mr, 1, 100),
				  sge_of(a->mr, 101, 9) };

	fill(a->buffer, 110, 1);
	post_recv(b, .length = 1000);
	ibv_wr_start(a->qpx);
	ibv_wr_send(next(a, 0));
	ibv_wr_set_sge_list(a->qpx, ARRAY_SIZE(sges), sges);
	assert_ok(ibv_wr_complete(a->qpx));
	assert_int_equal(expect_received(b, 0).byte_len, 110);
	assert_pattern(b->buffer, 110, 1);
}

static int send_inline_list(struct endpoint *ep, size_t first, size_t second)
{
	struct ibv_data_buf list[] = { { ep->buffer, first }, { ep->buffer + first, second } };

	ibv_wr_start(ep->qpx);
	ibv_wr_send(next(ep, 0));
	ibv_wr_set_inline_data_list(ep->qpx, ARRAY_SIZE(list), list);
	memset(ep->buffer, 0, first);
	return ibv_wr_complete(ep->qpx);
}

TEST(inline_list_arrives_whole)
{
	PAIR(a, b, SENDS, .max_inline = 64);

	for (size_t first = 16; first > 0; first /= 3) {
		fill(a->buffer, 32, first);
		post_recv(b);
		assert_ok(send_inline_list(a, first, 32 - first));
		assert_int_equal(expect_received(b, 0).byte_len, 32);
		assert_pattern(b->buffer, 32, first);
	}
}

TEST(inline_list_that_is_too_long_posts_nothing)
{
	PAIR(a, b, SENDS, .max_inline = 64);

	assert_int_not_equal(send_inline_list(a, a->cap.max_inline_data, a->cap.max_inline_data),
			     0);
	assert_int_not_equal(send_inline_list(a, 16, SIZE_MAX - 7), 0);
	assert_nothing_posted(a, b);
}

TEST(one_bad_request_fails_the_whole_batch)
{
	PAIR(a, b, SENDS);
	struct ibv_sge sges[64] = { 0 };

	ibv_wr_start(a->qpx);
	add_send(a, 0);
	ibv_wr_send(next(a, 1));
	ibv_wr_set_sge_list(a->qpx, a->cap.max_send_sge + 1, sges);
	add_send(a, 2);
	assert_int_not_equal(ibv_wr_complete(a->qpx), 0);
	assert_nothing_posted(a, b);
}

TEST(batch_longer_than_the_queue_posts_nothing)
{
	PAIR(a, b, SENDS, .depth = 4);

	ibv_wr_start(a->qpx);
	for (uint32_t id = 0; id <= a->cap.max_send_wr; id++)
		add_send(a, id);
	assert_int_equal(ibv_wr_complete(a->qpx), ENOMEM);
	assert_nothing_posted(a, b);
}

TEST(aborted_batch_posts_nothing_and_takes_no_slots)
{
	PAIR(a, b, SENDS, .depth = 4);

	for (int round = 0; round < 10; round++) {
		ibv_wr_start(a->qpx);
		add_send(a, 0);
		add_send(a, 1);
		ibv_wr_abort(a->qpx);
	}
	assert_nothing_posted(a, b);
}

TEST(only_a_qp_that_asked_for_it_is_extended)
{
	assert_null(ibv_qp_to_qp_ex(make_endpoint()->qp));
}

TEST(operations_that_the_qp_type_lacks_are_refused_at_creation)
{
	struct ibv_cq *cq = make_cq(1);
	struct ibv_qp_init_attr_ex init = { .send_cq = cq,
					    .recv_cq = cq,
					    .cap = { 1, 1, 1, 1 },
					    .qp_type = IBV_QPT_UD,
					    .pd = domain(),
					    .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
					    .comp_mask = IBV_QP_INIT_ATTR_PD |
							 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS };

	assert_refused(ibv_create_qp_ex(context(), &init), EOPNOTSUPP);
	init.qp_type = IBV_QPT_RC;
	init.send_ops_flags = IBV_QP_EX_WITH_TSO;
	assert_refused(ibv_create_qp_ex(context(), &init), EOPNOTSUPP);
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* UC and UD. */
#include "tests/lib/test.h"

#define UC .type = IBV_QPT_UC
#define UD .type = IBV_QPT_UD

/* An unreliable send completes before it arrives. This waits until it has been dealt with. */
static void expect_dropped(struct endpoint *receiver)
{
	PAIR(a, b);

	assert_delivers(a, b);
	expect_no_wc(receiver->recv_cq);
	assert_int_equal(state_of(receiver), IBV_QPS_RTS);
}

TEST(uc_carries_sends_and_writes_between_processes)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, UC, .size = 2 * MIB);

	post_recv(ep, .id = 1, .length = MIB);
	post_recv(ep, .id = 2, .num_sge = 0);
	peer_sync(peer);
	if (peer->in_child) {
		fill(ep->buffer, 2 * MIB, 1);
		perform(ep, .length = MIB);
		perform(ep, WRITE, .offset = MIB, .remote_offset = MIB, .length = MIB - 8);
		perform(ep, WRITE_IMM, .offset = 2 * MIB - 8, .remote_offset = 2 * MIB - 8,
			.length = 8, .imm = 7);
		return;
	}
	assert_int_equal(expect_received(ep, 1).byte_len, MIB);
	assert_int_equal(expect_received(ep, 2).imm_data, 7);
	assert_pattern(ep->buffer, 2 * MIB, 1);
}

TEST(uc_drops_a_message_that_finds_no_receive)
{
	PAIR(a, b, UC);

	perform(a, .length = 5000);
	expect_dropped(b);
	assert_delivers(a, b);
}

TEST(uc_drops_a_write_with_a_wrong_key)
{
	PAIR(a, b, UC);

	fill(a->buffer, LENGTH, 1);
	perform(a, WRITE, .rkey = b->mr->rkey ^ 1);
	expect_dropped(b);
	assert_zero(b->buffer, LENGTH);
	assert_delivers(a, b);
}

TEST(uc_accepts_a_new_message_with_any_psn)
{
	struct endpoint *a = make_endpoint(UC, .psn = 100), *b = make_endpoint(UC);

	needs_uhca0("is known to resynchronize at once");
	connect_to(b, a->self);
	a->self.psn += 5;
	connect_to(a, b->self);
	assert_delivers(a, b);
}

TEST(unreliable_sends_to_a_dead_peer_succeed)
{
	struct peer *peer = peer_fork();
	struct endpoint *uc = endpoint_to(peer, UC), *ud = endpoint_to(peer, UD);

	if (peer->in_child)
		return;
	peer_kill(peer);
	for (int i = 0; i < 100; i++) {
		perform(uc, .length = 64 * KIB);
		perform(ud, .length = 1024);
	}
}

TEST(stopped_peer_does_not_hold_up_unreliable_sends)
{
	struct peer *peer = peer_fork();
	struct endpoint *uc = endpoint_to(peer, UC), *ud = endpoint_to(peer, UD);

	if (peer->in_child)
		return;
	peer_stop(peer);
	for (int i = 0; i < 1000; i++)
		perform(ud, .length = 1024);
	for (int i = 0; i < 100; i++)
		perform(uc, .length = 64 * KIB);
	peer_continue(peer);
}

static void assert_opcode_refused(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	PAIR(a, b, .type = type);

	/* Hardware may leave it to the completion. */
	if (!try_send(a, .opcode = opcode, .length = 8))
		expect_wc(a->send_cq, 0, IBV_WC_LOC_QP_OP_ERR);
}

TEST(opcodes_of_other_transports_are_refused)
{
	assert_opcode_refused(IBV_QPT_UC, IBV_WR_RDMA_READ);
	assert_opcode_refused(IBV_QPT_UC, IBV_WR_ATOMIC_FETCH_AND_ADD);
	assert_opcode_refused(IBV_QPT_UD, IBV_WR_RDMA_WRITE);
	assert_opcode_refused(IBV_QPT_UD, IBV_WR_RDMA_READ);
	assert_opcode_refused(IBV_QPT_UD, IBV_WR_ATOMIC_CMP_AND_SWP);
}

TEST(send_error_stops_only_the_send_queue)
{
	needs_uhca0("is known to have the SQE state");
	for (enum ibv_qp_type type = IBV_QPT_UC; type <= IBV_QPT_UD; type++) {
		PAIR(a, b, .type = type);
		struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .cur_qp_state = IBV_QPS_SQE };

		complete(a, IBV_WC_LOC_PROT_ERR, .lkey = a->mr->lkey ^ 1);
		assert_int_equal(state_of(a), IBV_QPS_SQE);
		complete(a, IBV_WC_WR_FLUSH_ERR);
		assert_delivers(b, a);
		assert_ok(ibv_modify_qp(a->qp, &attr, IBV_QP_STATE | IBV_QP_CUR_STATE));
		assert_delivers(a, b);
	}
}

TEST(datagram_lands_behind_the_room_for_a_grh_and_names_its_sender)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, UD);
	uint32_t mtu = 128 << port_attr().active_mtu;
	struct ibv_wc wc;

	post_recv(ep, .offset = mtu, .length = GRH_SIZE + mtu);
	peer_sync(peer);
	fill(ep->buffer, mtu, peer->in_child);
	perform(ep, .opcode = IBV_WR_SEND_WITH_IMM, .imm = 7, .length = mtu);
	wc = expect_received(ep, 0);
	assert_int_equal(wc.byte_len, GRH_SIZE + mtu);
	assert_int_equal(wc.src_qp, ep->remote.qpn);
	assert_int_equal(wc.slid, ep->remote.lid);
	assert_int_equal(wc.imm_data, 7);
	assert_int_equal(!!(wc.wc_flags & IBV_WC_GRH), path_to(&ep->remote, false).is_global);
	assert_pattern(ep->buffer + mtu + GRH_SIZE, mtu, !peer->in_child);
}

TEST(grh_and_service_level_describe_the_path)
{
	PAIR(a, b, UD);
	struct ibv_ah_attr path = path_to(&b->self, true);
	const struct ibv_grh *grh = (void *)b->buffer;
	struct ibv_wc wc;

	skip_unless(a->self.lid, "RoCE puts an IP header there");
	path.sl = 3;
	path.grh.traffic_class = 0x12;
	path.grh.flow_label = 0x34567;
	a->ah = OWN(ibv_create_ah(domain(), &path));
	post_recv(b, .length = 1000);
	perform(a);
	wc = expect_received(b, 0);
	assert_true(wc.wc_flags & IBV_WC_GRH);
	assert_int_equal(wc.sl, 3);
	assert_int_equal(be32toh(grh->version_tclass_flow), 0x61234567);
	assert_int_equal(grh->next_hdr, 0x1b);
	assert_int_equal(grh->hop_limit, path.grh.hop_limit);
	assert_memory_equal(&grh->sgid, &a->self.gid, sizeof(grh->sgid));
	assert_memory_equal(&grh->dgid, &b->self.gid, sizeof(grh->dgid));
}

TEST(reply_can_be_addressed_from_a_completion)
{
	for (int global = 0; global <= 1; global++) {
		PAIR(a, b, UD, .global = global);
		struct ibv_wc wc;

		post_recv(b, .length = 1000);
		perform(a);
		wc = expect_received(b, 0);
		b->ah = OWN(ibv_create_ah_from_wc(domain(), &wc, (void *)b->buffer, PORT));
		assert_delivers(b, a);
	}
}

TEST(one_ud_qp_reaches_many_and_feeds_an_srq)
{
	PAIR(a, b, UD, .srq = make_srq(4));

	for (int i = 0; i < 4; i++) {
		struct endpoint *other = make_endpoint(UD, .srq = b->options.srq);

		connect_to(other, a->self);
		a->remote = other->self;
		assert_delivers(a, other);
		assert_delivers(other, a);
	}
}

TEST(datagram_longer_than_the_mtu_fails_at_the_sender)
{
	PAIR(a, b, UD);

	post_recv(b, .length = 64 * KIB);
	complete(a, IBV_WC_LOC_LEN_ERR, .length = (128 << port_attr().active_mtu) + 1);
	expect_dropped(b);
}

TEST(datagram_with_a_wrong_qkey_is_dropped)
{
	PAIR(a, b, UD);

	post_recv(b, .length = 1000);
	perform(a, .qkey = QKEY + 1);
	expect_dropped(b);
	perform(a);
	expect_received(b, 0);
}

TEST(qkey_with_the_high_bit_stands_for_the_senders_own)
{
	PAIR(a, b, UD);

	post_recv(b, .length = 1000);
	perform(a, .qkey = 0x80000000);
	expect_received(b, 0);
}

TEST(datagram_that_finds_no_receive_is_dropped)
{
	PAIR(a, b, UD);

	perform(a, .length = 100);
	expect_dropped(b);
	assert_delivers(a, b);
}

TEST(datagram_to_a_qp_of_another_type_is_dropped)
{
	struct endpoint *a = make_endpoint(UD), *b = make_endpoint();

	connect_pair(a, b);
	post_recv(b, .length = 1000);
	perform(a);
	expect_dropped(b);
}

TEST(receive_without_room_for_the_grh_fails)
{
	PAIR(a, b, UD);

	post_recv(b, .length = GRH_SIZE + LENGTH - 1);
	perform(a);
	expect_wc(b->recv_cq, 0, IBV_WC_LOC_LEN_ERR);
}

TEST(address_handle_needs_a_valid_port_and_gid_and_holds_its_domain)
{
	struct ibv_pd *pd = OWN(ibv_alloc_pd(context()));
	struct ibv_ah_attr path = path_to(&make_endpoint(UD)->self, true), bad = path;

	bad.port_num = PORT + 1;
	assert_refused(ibv_create_ah(pd, &bad), EINVAL);
	bad = path;
	bad.grh.sgid_index = 255;
	assert_null(ibv_create_ah(pd, &bad));
	OWN(ibv_create_ah(pd, &path));
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
}

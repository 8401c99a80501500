// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Sends and receives on RC. */
#include <valgrind/memcheck.h>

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

TEST(qp_can_be_connected_to_itself)
{
	struct endpoint *ep = make_endpoint();

	connect_to(ep, ep->self);
	fill(ep->buffer, LENGTH, 1);
	post_recv(ep, .offset = LENGTH);
	perform(ep);
	expect_received(ep, 0);
	assert_pattern(ep->buffer + LENGTH, LENGTH, 1);
}

TEST(completions_describe_the_message)
{
	PAIR(a, b);
	struct ibv_wc wc;

	post_recv(b, .id = UINT64_MAX, .length = 1000);
	wc = perform(a, .id = UINT64_MAX - 1, .length = 100);
	assert_int_equal(wc.opcode, IBV_WC_SEND);
	assert_int_equal(wc.qp_num, a->qp->qp_num);
	wc = expect_received(b, UINT64_MAX);
	assert_int_equal(wc.opcode, IBV_WC_RECV);
	assert_int_equal(wc.qp_num, b->qp->qp_num);
	assert_int_equal(wc.byte_len, 100);
	assert_false(wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV));
}

TEST(immediate_data_arrives_with_any_length)
{
	static const uint32_t lengths[] = { 0, 1, 40, 4097, 64 * KIB };
	PAIR(a, b);

	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct ibv_wc wc;

		post_recv(b, .length = lengths[i]);
		perform(a, .opcode = IBV_WR_SEND_WITH_IMM, .imm = 0xfeed0000 + i,
			.length = lengths[i]);
		wc = expect_received(b, 0);
		assert_true(wc.wc_flags & IBV_WC_WITH_IMM);
		assert_int_equal(wc.imm_data, 0xfeed0000 + i);
		assert_int_equal(wc.byte_len, lengths[i]);
	}
}

TEST(send_without_sges_consumes_a_receive)
{
	PAIR(a, b);

	post_recv(b, .id = 1);
	post_recv(b, .id = 2, .num_sge = 0);
	for (int id = 1; id <= 2; id++) {
		perform(a, .num_sge = 0);
		assert_int_equal(expect_received(b, id).byte_len, 0);
	}
}

TEST(sge_of_length_zero_is_empty)
{
	PAIR(a, b, .sges = 3);
	struct ibv_sge sges[] = { sge_of(a->mr, 0, 0), sge_of(a->mr, 0, 8), sge_of(a->mr, 8, 0) };

	post_recv(b);
	perform(a, .length = 0);
	assert_int_equal(expect_received(b, 0).byte_len, 0);
	post_recv(b);
	perform(a, .sges = sges, .num_sge = 3);
	assert_int_equal(expect_received(b, 0).byte_len, 8);
}

TEST(inline_data_is_copied_at_once_and_needs_no_key)
{
	PAIR(a, b, .sges = 3, .max_inline = 64);
	uint8_t data[48];
	struct ibv_sge sges[] = { { (uintptr_t)data, 8 },
				  { (uintptr_t)data + 8, 24 },
				  { (uintptr_t)data + 32, 16 } };

	fill(data, sizeof(data), 1);
	post_send(a, .sges = sges, .num_sge = 3, .flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED);
	fill(data, sizeof(data), 2);
	post_recv(b);
	assert_int_equal(expect_received(b, 0).byte_len, sizeof(data));
	assert_pattern(b->buffer, sizeof(data), 1);
	expect_sent(a, 0);
}

TEST(every_inline_length_arrives)
{
	PAIR(a, b, .max_inline = 512);

	for (uint32_t length = 0; length <= a->cap.max_inline_data; length++) {
		fill(a->buffer, length, length);
		post_recv(b, .length = length);
		perform(a, .length = length, .lkey = 0,
			.flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED);
		assert_int_equal(expect_received(b, 0).byte_len, length);
		assert_pattern(b->buffer, length, length);
	}
}

TEST(message_longer_than_the_receive_fails_on_both_sides)
{
	static const uint32_t lengths[] = { 0, 8, 100, 40000 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		PAIR(a, b);

		fill(a->buffer, lengths[i] + 1, 1);
		post_recv(b, .id = 1, .length = lengths[i]);
		complete(a, IBV_WC_REM_INV_REQ_ERR, .length = lengths[i] + 1);
		expect_wc(b->recv_cq, 1, IBV_WC_LOC_LEN_ERR);
		assert_zero(b->buffer + lengths[i], LENGTH);
		assert_int_equal(state_of(a), IBV_QPS_ERR);
		assert_int_equal(state_of(b), IBV_QPS_ERR);
	}
}

TEST(message_longer_than_the_port_allows_fails_at_the_sender)
{
	PAIR(a, b, .sges = 16);
	uint32_t limit = port_attr().max_msg_sz;
	struct ibv_mr *mr = make_mr(map(limit / 8), limit / 8, 0);
	struct ibv_sge sges[16];

	/* With 2 GiB as the limit, the sum is 2^32. */
	for (size_t i = 0; i < ARRAY_SIZE(sges); i++)
		sges[i] = sge_of(mr, 0, limit / 8);
	post_recv(b);
	complete(a, IBV_WC_LOC_LEN_ERR, .sges = sges, .num_sge = 16);
	expect_no_wc(b->recv_cq);
}

TEST(large_and_small_messages_stay_in_order)
{
	static const uint32_t lengths[] = { 300 * KIB, 8, 5000, 0, 40 * KIB, 41, 1, 64 * KIB };
	const size_t room = 300 * KIB, count = 32;
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, .size = count * room);

	for (size_t i = 0; i < count; i++) {
		if (peer->in_child) {
			post_recv(ep, .id = i, .offset = i * room, .length = room);
		} else {
			fill(ep->buffer + i * room, lengths[i % 8], i);
			post_send(ep, .id = i, .offset = i * room, .length = lengths[i % 8]);
		}
	}
	for (size_t i = 0; i < count; i++) {
		if (peer->in_child)
			assert_int_equal(expect_received(ep, i).byte_len, lengths[i % 8]);
		else
			expect_sent(ep, i);
		assert_pattern(ep->buffer + i * room, lengths[i % 8], i);
	}
}

TEST(both_sides_can_send_large_messages_at_once)
{
	const size_t length = 8 * MIB;
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, .size = 2 * length);

	fill(ep->buffer, length, peer->in_child);
	post_recv(ep, .offset = length, .length = length);
	peer_sync(peer);
	perform(ep, .length = length);
	expect_received(ep, 0);
	assert_pattern(ep->buffer + length, length, !peer->in_child);
}

/* Memcheck objects to the comparison if the device leaves the bytes undefined. */
TEST(received_data_is_defined_for_memcheck)
{
	static const uint32_t lengths[] = { 8, 1000, 60000 };
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		if (peer->in_child) {
			fill(ep->buffer, lengths[i], i);
			perform(ep, .length = lengths[i]);
			continue;
		}
		VALGRIND_MAKE_MEM_UNDEFINED(ep->buffer, ep->options.size);
		post_recv(ep, .length = ep->options.size);
		expect_received(ep, 0);
		assert_pattern(ep->buffer, lengths[i], i);
	}
}

/* Programs send structures with padding, which hardware does not mind. */
TEST(sending_undefined_bytes_is_no_error_for_memcheck)
{
	PAIR(a, b);

	VALGRIND_MAKE_MEM_UNDEFINED(a->buffer, 1000);
	post_recv(b, .length = 1000);
	perform(a, .length = 1000);
	expect_received(b, 0);
	assert_zero(b->buffer, 1000);
}

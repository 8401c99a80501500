// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Every way of moving data, at the lengths where a device changes its method. */
#include "tests/lib/test.h"

#define SGES 16
#define GAP 3
#define MARGIN 256

struct layout {
	size_t offset;
	uint32_t length;
	int pieces;
};

static const uint32_t boundaries[] = { 2,    8,	   24,	     40,       64,	  128,	    512,
				       1024, 4096, 32 * KIB, 64 * KIB, 256 * KIB, 512 * KIB };

/* Cuts the layout into uneven SGEs with gaps between them. Both sides compute the same. */
static void cut(const struct endpoint *ep, struct layout layout, struct ibv_sge *sges)
{
	uint64_t seed = layout.length + layout.offset;
	uint32_t left = layout.length;

	for (int i = 0; i < layout.pieces; i++) {
		uint32_t length = i == layout.pieces - 1 ? left : random_below(&seed, left / 3 + 1);

		sges[i] = sge_of(ep->mr, layout.offset, length);
		layout.offset += length + GAP;
		left -= length;
	}
}

/* Lays the message's pattern out in `image`, as it is to stand in the buffer. */
static void paint(uint8_t *image, const struct endpoint *ep, struct layout layout,
		  const struct ibv_sge *sges)
{
	uint8_t *message = OWN(malloc(layout.length + 1));
	size_t at = 0;

	fill(message, layout.length, layout.length);
	for (int i = 0; i < layout.pieces; at += sges[i++].length)
		memcpy(image + (sges[i].addr - ep->self.buffer), message + at, sges[i].length);
	DESTROY(message);
}

static void transfer(struct peer *peer, struct endpoint *ep, enum ibv_wr_opcode opcode,
		     struct layout layout)
{
	bool source = peer->in_child == (opcode == IBV_WR_RDMA_READ);
	bool receives = peer->in_child && opcode == IBV_WR_SEND;
	uint64_t remote_offset = layout.offset * 7 % 64;
	size_t extent = layout.length + MARGIN;
	struct ibv_sge sges[SGES];
	uint8_t *expected;

	/* The parent initiates. The child has another alignment, and other pieces or just one. */
	if (peer->in_child) {
		layout.offset = remote_offset;
		layout.pieces = receives ? MAX(layout.pieces - 1, 1) : 1;
	}
	cut(ep, layout, sges);
	memset(ep->buffer, 0, extent);
	if (source)
		paint(ep->buffer, ep, layout, sges);
	if (receives)
		post_recv(ep, .sges = sges, .num_sge = layout.pieces);
	peer_sync(peer);
	if (!peer->in_child)
		perform(ep, .opcode = opcode, .sges = sges, .num_sge = layout.pieces,
			.remote_offset = remote_offset);
	if (receives)
		assert_int_equal(expect_received(ep, 0).byte_len, layout.length);
	peer_sync(peer);
	expected = OWN(calloc(1, extent));
	paint(expected, ep, layout, sges);
	require(!memcmp(ep->buffer, expected, extent), "%u bytes at offset %zu in %d pieces differ",
		layout.length, layout.offset, layout.pieces);
	DESTROY(expected);
}

static void sweep(enum ibv_wr_opcode opcode, int pieces)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, .size = MIB, .sges = SGES);
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(boundaries); i++) {
		for (uint32_t length = boundaries[i] - 2; length <= boundaries[i] + 1; length++) {
			transfer(peer, ep, opcode, (struct layout){ 0, length, pieces });
			transfer(peer, ep, opcode,
				 (struct layout){ random_below(&seed, 64) | 1, length, pieces });
		}
	}
}

TEST(sends_of_awkward_lengths_arrive_exactly)
{
	sweep(IBV_WR_SEND, 1);
}

TEST(sends_are_gathered_and_scattered_exactly)
{
	sweep(IBV_WR_SEND, SGES);
}

TEST(writes_of_awkward_lengths_arrive_exactly)
{
	sweep(IBV_WR_RDMA_WRITE, 1);
}

TEST(writes_are_gathered_exactly)
{
	sweep(IBV_WR_RDMA_WRITE, SGES);
}

TEST(reads_of_awkward_lengths_arrive_exactly)
{
	sweep(IBV_WR_RDMA_READ, 1);
}

TEST(reads_are_scattered_exactly)
{
	sweep(IBV_WR_RDMA_READ, SGES);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What each kind of request involves. */
#ifndef UHCA_DEVICE_TRANSPORT_OPCODES_H
#define UHCA_DEVICE_TRANSPORT_OPCODES_H

#include <infiniband/verbs.h>

/* Older headers lack these. */
#define OPCODE_ATOMIC_WRITE 15
#define WC_OPCODE_ATOMIC_WRITE 9

#define OPCODES 16

enum opcode_traits {
	OP_SEND = 1 << 0,  /* its payload goes to a receive request */
	OP_WRITE = 1 << 1, /* its payload goes to the address that it names */
	OP_READ = 1 << 2,
	OP_ATOMIC = 1 << 3,
	OP_LOCAL = 1 << 4, /* sends no packet */
	OP_IMMEDIATE = 1 << 5,
	OP_INVALIDATE = 1 << 6,
	OP_WORD = 1 << 7, /* acts on 8 aligned bytes */

	OP_RESPONSE = OP_READ | OP_ATOMIC,
	OP_ONE_SIDED = OP_WRITE | OP_READ | OP_ATOMIC,
};

struct opcode_info {
	uint8_t traits;	   /* 0: no such opcode */
	uint8_t wc_opcode; /* at the requester */
	uint16_t access;   /* that the responder's QP and key must allow */
};

static const struct opcode_info opcodes[OPCODES] = {
	[IBV_WR_SEND] = { OP_SEND, IBV_WC_SEND },
	[IBV_WR_SEND_WITH_IMM] = { OP_SEND | OP_IMMEDIATE, IBV_WC_SEND },
	[IBV_WR_SEND_WITH_INV] = { OP_SEND | OP_INVALIDATE, IBV_WC_SEND },
	[IBV_WR_RDMA_WRITE] = { OP_WRITE, IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { OP_WRITE | OP_IMMEDIATE, IBV_WC_RDMA_WRITE,
					 IBV_ACCESS_REMOTE_WRITE },
	[OPCODE_ATOMIC_WRITE] = { OP_WRITE | OP_WORD, WC_OPCODE_ATOMIC_WRITE,
				  IBV_ACCESS_REMOTE_WRITE },
	[IBV_WR_RDMA_READ] = { OP_READ, IBV_WC_RDMA_READ, IBV_ACCESS_REMOTE_READ },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { OP_ATOMIC | OP_WORD, IBV_WC_COMP_SWAP,
					IBV_ACCESS_REMOTE_ATOMIC },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { OP_ATOMIC | OP_WORD, IBV_WC_FETCH_ADD,
					  IBV_ACCESS_REMOTE_ATOMIC },
	[IBV_WR_LOCAL_INV] = { OP_LOCAL, IBV_WC_LOCAL_INV },
	[IBV_WR_BIND_MW] = { OP_LOCAL, IBV_WC_BIND_MW },
};

/* Safe for any value. */
static inline struct opcode_info opcode_info(uint8_t opcode)
{
	return opcode < OPCODES ? opcodes[opcode] : (struct opcode_info){ 0 };
}

#endif

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "providers/uhca/opcodes.h"

#define RC (1 << IBV_QPT_RC)
#define RELIABLE (RC | 1 << IBV_QPT_XRC_SEND)
#define CONNECTED (RELIABLE | 1 << IBV_QPT_UC)
#define ANY (CONNECTED | 1 << IBV_QPT_UD)

#define OPCODE(name, qp_types, wc_opcode, operand, payload, has_imm) \
	[IBV_WR_##name] = { #name,                                   \
			    IBV_QP_EX_WITH_##name,                   \
			    qp_types,                                \
			    IBV_WC_##wc_opcode,                      \
			    OPERAND_##operand,                       \
			    PAYLOAD_##payload,                       \
			    has_imm }

/* The QP types are those of ibv_post_send(3) and ibv_wr_post(3). */
const struct send_opcode send_opcodes[SEND_OPCODES] = {
	OPCODE(SEND, ANY, SEND, NONE, OUT, 0),
	OPCODE(SEND_WITH_IMM, ANY, SEND, NONE, OUT, 1),
	OPCODE(SEND_WITH_INV, CONNECTED, SEND, NONE, OUT, 1),
	OPCODE(RDMA_WRITE, CONNECTED, RDMA_WRITE, RDMA, OUT, 0),
	OPCODE(RDMA_WRITE_WITH_IMM, CONNECTED, RDMA_WRITE, RDMA, OUT, 1),
	OPCODE(RDMA_READ, RELIABLE, RDMA_READ, RDMA, IN, 0),
	OPCODE(ATOMIC_CMP_AND_SWP, RELIABLE, COMP_SWAP, ATOMIC, IN, 0),
	OPCODE(ATOMIC_FETCH_AND_ADD, RELIABLE, FETCH_ADD, ATOMIC, IN, 0),
	OPCODE(ATOMIC_WRITE, RC, ATOMIC_WRITE, RDMA, OUT, 0),
	OPCODE(LOCAL_INV, CONNECTED, LOCAL_INV, NONE, NONE, 1),
	OPCODE(BIND_MW, CONNECTED, BIND_MW, BIND, NONE, 0),
};

uint64_t send_ops_of_qp_type(enum ibv_qp_type type, uint64_t send_ops)
{
	uint64_t allowed = 0;

	for (int opcode = 0; opcode < SEND_OPCODES; opcode++)
		if (send_opcodes[opcode].qp_types & 1U << type)
			allowed |= send_opcodes[opcode].send_op;
	return allowed & send_ops;
}

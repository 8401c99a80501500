/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What each send opcode needs and yields, and the QP types that allow it. */
#ifndef UHCA_PROVIDER_OPCODES_H
#define UHCA_PROVIDER_OPCODES_H

#include "providers/uhca/abi/abi.h"

#define SEND_OPCODES (IBV_WR_ATOMIC_WRITE + 1)

/* Which member of a send WQE's union the opcode fills, on a connected QP. */
enum operand {
	OPERAND_NONE,
	OPERAND_RDMA,
	OPERAND_ATOMIC,
	OPERAND_BIND,
};

/* What the request's SGEs are. */
enum payload {
	PAYLOAD_NONE, /* ignored */
	PAYLOAD_OUT,  /* read, and may be inline */
	PAYLOAD_IN,   /* written */
};

struct send_opcode {
	const char *name;
	uint16_t send_op;  /* enum ibv_qp_create_send_ops_flags */
	uint16_t qp_types; /* a bit for each enum ibv_qp_type */
	uint8_t wc_opcode;
	uint8_t operand;
	uint8_t payload;
	uint8_t has_imm; /* immediate data, or a key to invalidate */
};

/* By enum ibv_wr_opcode. All zeroes for one that is not supported. */
extern const struct send_opcode send_opcodes[SEND_OPCODES];

/* Those of `send_ops` that QPs of `type` allow. */
uint64_t send_ops_of_qp_type(enum ibv_qp_type type, uint64_t send_ops);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The part of Soft-RoCE's user ABI (version 2) that is used here. <rdma/rdma_user_rxe.h> has the
 * same layout, but has renamed and regrouped its fields from one kernel to the next.
 */
#ifndef UHCA_PROVIDER_RXE_FORMAT_H
#define UHCA_PROVIDER_RXE_FORMAT_H

#include <rdma/ib_user_verbs.h>
#include <stddef.h>

#include "kernel-abi/uhca-rings.h"

#define RXE_MAX_INLINE_DATA 512
/* The kernel's own value of IBV_WC_WITH_INV, which in verbs means a good IP checksum. */
#define RXE_WC_WITH_INV (1U << 2)

/* Where to map a ring from the uverbs file. */
struct rxe_map_info {
	__aligned_u64 offset;
	uint32_t size;
	uint32_t reserved;
};

struct rxe_qp_maps {
	struct rxe_map_info recv;
	struct rxe_map_info send;
};

struct rxe_srq_map {
	struct rxe_map_info map;
	uint32_t number;
	uint32_t reserved;
};

struct rxe_ah_number {
	uint32_t number; /* 0 before Linux 5.16 */
	uint32_t reserved;
};

/* Unlike uhca's positions, indices wrap at the ring's size, so one entry always stays empty. */
struct rxe_ring {
	uint32_t log2_stride;
	uint32_t mask;
	uint32_t reserved1[30];
	_Atomic uint32_t producer;
	uint32_t reserved2[31];
	_Atomic uint32_t consumer;
	uint32_t reserved3[31];
	unsigned char entries[]; /* of a CQ: struct ib_uverbs_wc */
};

/* Precedes a WQE's SGEs or inline data. */
struct rxe_transfer {
	uint32_t length;
	uint32_t remaining;
	uint32_t current_sge;
	uint32_t num_sge;
	uint32_t current_offset;
	uint32_t reserved;
};

struct rxe_recv_wqe {
	__aligned_u64 wr_id;
	uint32_t reserved[2];
	struct rxe_transfer transfer;
	struct uhca_sge sge[];
};

struct rxe_send_wqe {
	__aligned_u64 wr_id;
	uint32_t reserved;
	uint32_t opcode;
	uint32_t flags;
	uint32_t imm;
	union {
		unsigned char room[120];
		struct {
			uint64_t addr;
			uint32_t rkey;
		} rdma;
		struct {
			uint64_t addr;
			uint64_t compare_add;
			uint64_t swap;
			uint32_t rkey;
		} atomic;
		struct {
			uint32_t qpn;
			uint32_t qkey;
			uint32_t reserved;
			uint32_t ah;
		} ud;
		struct {
			uint64_t addr;
			uint64_t length;
			uint32_t mr_lkey;
			uint32_t mw_rkey;
			uint32_t new_rkey;
			uint32_t access;
		} bind;
	};
	uint32_t status; /* this and the next start at 0, and are then the kernel's */
	uint32_t state;
	uint64_t remote_addr; /* the kernel's cursor */
	uint32_t kernel[6];
	struct rxe_transfer transfer;
	struct uhca_sge sge[];
};

static_assert(offsetof(struct rxe_ring, entries) == 384, "ring");
static_assert(offsetof(struct rxe_recv_wqe, sge) == 40, "receive WQE");
static_assert(offsetof(struct rxe_send_wqe, sge) == 208, "send WQE");

#endif

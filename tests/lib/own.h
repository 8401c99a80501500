/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Objects that the test owns are destroyed after it, newest first. Main thread only. */
#ifndef TESTS_LIB_OWN_H
#define TESTS_LIB_OWN_H

#include <infiniband/verbs.h>

/* Fails if `object` is NULL; otherwise owns and returns it. Other pointers go to free(). */
#define OWN(object) ((__typeof__(object))AT(own(object, OWNED_KIND(object), #object)))
/* Destroys an owned object now, which must succeed. */
#define DESTROY(object) AT(destroy(object))

enum owned_kind {
	OWNED_MEMORY,
	OWNED_MAPPING,
	OWNED_CONTEXT,
	OWNED_PD,
	OWNED_TD,
	OWNED_MR,
	OWNED_MW,
	OWNED_DM,
	OWNED_CHANNEL,
	OWNED_CQ,
	OWNED_SRQ,
	OWNED_QP,
	OWNED_AH,
	OWNED_XRCD,
};

/* clang-format off */
#define OWNED_KIND(object) _Generic(object,		\
	struct ibv_context *: OWNED_CONTEXT,		\
	struct ibv_pd *: OWNED_PD,			\
	struct ibv_td *: OWNED_TD,			\
	struct ibv_mr *: OWNED_MR,			\
	struct ibv_mw *: OWNED_MW,			\
	struct ibv_dm *: OWNED_DM,			\
	struct ibv_comp_channel *: OWNED_CHANNEL,	\
	struct ibv_cq *: OWNED_CQ,			\
	struct ibv_cq_ex *: OWNED_CQ,			\
	struct ibv_srq *: OWNED_SRQ,			\
	struct ibv_qp *: OWNED_QP,			\
	struct ibv_ah *: OWNED_AH,			\
	struct ibv_xrcd *: OWNED_XRCD,			\
	default: OWNED_MEMORY)
/* clang-format on */

void *own(void *object, enum owned_kind kind, const char *what);
void own_mapping(void *address, size_t length);
void destroy(void *object);
void destroy_owned(void);
/* In a forked child: what is owned so far stays the parent's to destroy. */
void disown_all(void);

#endif

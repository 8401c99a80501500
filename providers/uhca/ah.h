/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Address handles and multicast groups. The device holds their state, so nothing here locks. */
#ifndef UHCA_PROVIDER_AH_H
#define UHCA_PROVIDER_AH_H

#include "providers/uhca/context.h"

struct uhca_ah {
	struct ibv_ah ibv;
	uint32_t number; /* names it in a WQE */
};

static inline struct uhca_ah *to_ah(struct ibv_ah *ah)
{
	return (struct uhca_ah *)ah;
}

/* An address as QP commands carry it. */
struct ib_uverbs_qp_dest encode_path(const struct ibv_ah_attr *attr);
struct ibv_ah_attr decode_path(const struct ib_uverbs_qp_dest *path);

struct ibv_ah *uhca_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr);
int uhca_destroy_ah(struct ibv_ah *ah);
int uhca_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
int uhca_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);

#endif

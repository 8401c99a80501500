/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Device memory. Its place and size never change, so nothing here locks. */
#ifndef UHCA_PROVIDER_DM_H
#define UHCA_PROVIDER_DM_H

#include "providers/uhca/context.h"

struct uhca_dm {
	struct ibv_dm ibv;
	uint32_t handle; /* older headers have none in the ibv_dm */
	char *memory;
	size_t length;
};

static inline struct uhca_dm *to_dm(struct ibv_dm *dm)
{
	return (struct uhca_dm *)dm;
}

struct ibv_dm *uhca_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr);
int uhca_free_dm(struct ibv_dm *dm);

#endif

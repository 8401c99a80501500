/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* XRC domains. The device holds all their state, so nothing here locks. */
#ifndef UHCA_PROVIDER_XRCD_H
#define UHCA_PROVIDER_XRCD_H

#include "providers/uhca/context.h"

struct uhca_xrcd {
	struct ibv_xrcd ibv;
	uint32_t handle;
};

static inline struct uhca_xrcd *to_xrcd(struct ibv_xrcd *xrcd)
{
	return (struct uhca_xrcd *)xrcd;
}

struct ibv_xrcd *uhca_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
int uhca_close_xrcd(struct ibv_xrcd *xrcd);

#endif

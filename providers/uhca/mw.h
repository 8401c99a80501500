/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Memory windows. A bind is a request on a send queue, and takes that queue's lock. */
#ifndef UHCA_PROVIDER_MW_H
#define UHCA_PROVIDER_MW_H

#include "providers/uhca/context.h"

struct ibv_mw *uhca_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int uhca_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int uhca_dealloc_mw(struct ibv_mw *mw);

#endif

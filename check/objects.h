/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The objects of a context, followed through the commands that make and destroy them. */
#ifndef UHCA_CHECK_OBJECTS_H
#define UHCA_CHECK_OBJECTS_H

#include "check/regions.h"
#include "providers/uhca/context.h"

/* Steps in between the context and its device, until that is closed. 0 or errno. */
int objects_follow(struct uhca_context *ctx, bool embedded);

struct regions *regions_of(struct ibv_context *context);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Protection, thread and parent domains. The device knows only the first: a parent domain has its
 * PD's handle, and decides how the queues made in it are allocated and locked. Nothing here locks.
 */
#ifndef UHCA_PROVIDER_PD_H
#define UHCA_PROVIDER_PD_H

#include "providers/uhca/context.h"

struct uhca_td {
	struct ibv_td ibv;
	atomic_uint users;
};

struct uhca_pd {
	struct ibv_pd ibv;
	atomic_uint users; /* objects that point here, of which the device may know nothing */

	/* The rest is a parent domain's, and NULL in a plain PD. */
	struct ibv_pd *protection;
	struct uhca_td *td;
	void *(*alloc)(struct ibv_pd *pd, void *pd_context, size_t size, size_t alignment,
		       uint64_t resource_type);
	void (*free)(struct ibv_pd *pd, void *pd_context, void *ptr, uint64_t resource_type);
	void *pd_context;
};

/* These four accept NULL. */

static inline struct uhca_pd *to_pd(struct ibv_pd *pd)
{
	return (struct uhca_pd *)pd;
}

static inline struct ibv_pd *pd_hold(struct ibv_pd *pd)
{
	if (pd)
		atomic_fetch_add_explicit(&to_pd(pd)->users, 1, memory_order_relaxed);
	return pd;
}

static inline void pd_release(struct ibv_pd *pd)
{
	/* Release: pairs with check_unused(), after which the domain is freed. */
	if (pd)
		atomic_fetch_sub_explicit(&to_pd(pd)->users, 1, memory_order_release);
}

static inline bool pd_is_single_threaded(struct ibv_pd *pd)
{
	return pd && to_pd(pd)->td;
}

/* As destroy_object(), for one that holds `pd`. */
int destroy_in_pd(struct ibv_pd *pd, uint32_t op, struct uhca_payload request, void *object);

struct ibv_pd *uhca_alloc_pd(struct ibv_context *context);
struct ibv_pd *uhca_alloc_parent_domain(struct ibv_context *context,
					struct ibv_parent_domain_init_attr *attr);
int uhca_dealloc_pd(struct ibv_pd *pd);
struct ibv_td *uhca_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr);
int uhca_dealloc_td(struct ibv_td *td);

#endif

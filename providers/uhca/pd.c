// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "providers/uhca/pd.h"

#include <stdlib.h>

static int check_unused(const char *name, atomic_uint *users)
{
	/* Acquire: pairs with the release by each user that has gone. */
	unsigned int count = atomic_load_explicit(users, memory_order_acquire);

	if (count)
		return uhca_refuse(EBUSY, "%s: %u objects still use it; destroy them first", name,
				   count);
	return 0;
}

int destroy_in_pd(struct ibv_pd *pd, uint32_t op, struct uhca_payload request, void *object)
{
	int err = destroy_object(pd->context, op, request, object);

	if (!err)
		pd_release(pd);
	return err;
}

struct ibv_pd *uhca_alloc_pd(struct ibv_context *context)
{
	struct uhca_pd *pd = alloc_object("PD", sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp response = {};
	struct ib_uverbs_alloc_pd request = {};

	if (!pd)
		return NULL;
	if (execute(context, IB_USER_VERBS_CMD_ALLOC_PD, EXCHANGE(request, response), NO_PAYLOAD))
		return discard(pd);
	pd->ibv = (struct ibv_pd){ .context = context, .handle = response.pd_handle };
	return &pd->ibv;
}

static int check_parent_attr(struct ibv_context *context,
			     const struct ibv_parent_domain_init_attr *attr)
{
	int err = check_supported("parent domain", "comp_mask", attr->comp_mask,
				  IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
					  IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT);

	err = err ?: CHECK_OWNED(context, "parent domain", "PD", attr->pd);
	if (!err && attr->td)
		err = CHECK_OWNED(context, "parent domain", "thread domain", attr->td);
	if (!err && attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS &&
	    (!attr->alloc || !attr->free))
		err = uhca_refuse(EINVAL, "parent domain: an allocator needs both alloc and free");
	return err;
}

struct ibv_pd *uhca_alloc_parent_domain(struct ibv_context *context,
					struct ibv_parent_domain_init_attr *attr)
{
	int err = check_parent_attr(context, attr);
	struct uhca_pd *pd;

	if (err)
		return fail_with(err);
	pd = alloc_object("parent domain", sizeof(*pd));
	if (!pd)
		return NULL;
	pd->ibv = *attr->pd;
	pd->protection = pd_hold(attr->pd);
	pd->td = (struct uhca_td *)attr->td;
	if (pd->td)
		atomic_fetch_add_explicit(&pd->td->users, 1, memory_order_relaxed);
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) {
		pd->alloc = attr->alloc;
		pd->free = attr->free;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		pd->pd_context = attr->pd_context;
	return &pd->ibv;
}

int uhca_dealloc_pd(struct ibv_pd *ibv)
{
	struct ib_uverbs_dealloc_pd request = { .pd_handle = ibv->handle };
	struct uhca_pd *pd = to_pd(ibv);
	int err = check_unused(pd->protection ? "parent domain" : "PD", &pd->users);

	if (!err && !pd->protection)
		err = execute(ibv->context, IB_USER_VERBS_CMD_DEALLOC_PD, REQUEST(request),
			      NO_PAYLOAD);
	if (err)
		return report(err);
	if (pd->td)
		atomic_fetch_sub_explicit(&pd->td->users, 1, memory_order_release);
	pd_release(pd->protection);
	free(pd);
	return 0;
}

struct ibv_td *uhca_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	int err = check_range("thread domain", "comp_mask", attr->comp_mask, 0, 0);
	struct uhca_td *td;

	if (err)
		return fail_with(err);
	td = alloc_object("thread domain", sizeof(*td));
	if (!td)
		return NULL;
	td->ibv.context = context;
	return &td->ibv;
}

int uhca_dealloc_td(struct ibv_td *ibv)
{
	struct uhca_td *td = (struct uhca_td *)ibv;
	int err = check_unused("thread domain", &td->users);

	if (!err)
		free(td);
	return report(err);
}

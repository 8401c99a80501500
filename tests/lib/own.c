// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tests/lib/test.h"

struct owned {
	struct owned *older;
	void *object;
	enum owned_kind kind;
	size_t length;
};

/* The list goes on past `inherited`, so that leak checkers can still reach those objects. */
static struct owned *newest, *inherited;

void *own(void *object, enum owned_kind kind, const char *what)
{
	struct owned *entry;

	require(object, "%s: %s", what, strerror(errno));
	entry = malloc(sizeof(*entry));
	require(entry, "out of memory");
	*entry = (struct owned){ newest, object, kind };
	newest = entry;
	return object;
}

void own_mapping(void *address, size_t length)
{
	own(address, OWNED_MAPPING, "mmap");
	newest->length = length;
}

static int destroy_object(const struct owned *entry)
{
	switch (entry->kind) {
	case OWNED_MEMORY:
		free(entry->object);
		return 0;
	case OWNED_MAPPING:
		return munmap(entry->object, entry->length);
	case OWNED_CONTEXT:
		return ibv_close_device(entry->object);
	case OWNED_PD:
		return ibv_dealloc_pd(entry->object);
	case OWNED_TD:
		return ibv_dealloc_td(entry->object);
	case OWNED_MR:
		return ibv_dereg_mr(entry->object);
	case OWNED_MW:
		return ibv_dealloc_mw(entry->object);
	case OWNED_DM:
		return ibv_free_dm(entry->object);
	case OWNED_CHANNEL:
		return ibv_destroy_comp_channel(entry->object);
	case OWNED_CQ:
		return ibv_destroy_cq(entry->object);
	case OWNED_SRQ:
		return ibv_destroy_srq(entry->object);
	case OWNED_QP:
		return ibv_destroy_qp(entry->object);
	case OWNED_AH:
		return ibv_destroy_ah(entry->object);
	case OWNED_XRCD:
		return ibv_close_xrcd(entry->object);
	}
	return EINVAL;
}

void destroy(void *object)
{
	struct owned **link = &newest, *entry;
	int err;

	while (*link != inherited && (*link)->object != object)
		link = &(*link)->older;
	entry = *link;
	require(entry != inherited, "%p is not owned", object);
	*link = entry->older;
	err = destroy_object(entry);
	require(!err, "destroying an object of kind %d: %s", entry->kind, strerror(err));
	free(entry);
}

void destroy_owned(void)
{
	while (newest != inherited)
		DESTROY(newest->object);
	forget_defaults();
}

void disown_all(void)
{
	inherited = newest;
	forget_defaults();
}

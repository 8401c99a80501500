// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "providers/uhca/dm.h"

#include <string.h>

/* Adapters copy whole words only. */
#define DM_WORD 4

static int check_copy(const struct uhca_dm *dm, uint64_t offset, size_t length)
{
	if (offset > dm->length || length > dm->length - offset)
		return uhca_refuse(EFAULT,
				   "device memory %u: copy of %zu bytes at %" PRIu64
				   ", but it has %zu",
				   dm->handle, length, offset, dm->length);
	if ((offset | length) % DM_WORD)
		return uhca_refuse(EINVAL,
				   "device memory %u: copy of %zu bytes at %" PRIu64
				   "; both must be multiples of %d",
				   dm->handle, length, offset, DM_WORD);
	return 0;
}

static int copy_to_dm(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	int err = check_copy(to_dm(dm), offset, length);

	if (!err && length)
		memcpy(to_dm(dm)->memory + offset, from, length);
	return report(err);
}

static int copy_from_dm(void *to, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	int err = check_copy(to_dm(dm), offset, length);

	if (!err && length)
		memcpy(to, to_dm(dm)->memory + offset, length);
	return report(err);
}

struct ibv_dm *uhca_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct uhca_alloc_dm request = { .length = attr->length, .log_align = attr->log_align_req };
	int err = check_range("device memory", "comp_mask", attr->comp_mask, 0, 0);
	struct uhca_alloc_dm_resp response = {};
	struct uhca_dm *dm;

	if (err)
		return fail_with(err);
	dm = alloc_object("device memory", sizeof(*dm));
	if (!dm)
		return NULL;
	if (execute(context, UHCA_CMD_ALLOC_DM, EXCHANGE(request, response), NO_PAYLOAD))
		return discard(dm);
	dm->ibv.context = context;
	dm->ibv.memcpy_to_dm = copy_to_dm;
	dm->ibv.memcpy_from_dm = copy_from_dm;
	dm->handle = response.handle;
	dm->memory = u64_to_ptr(response.address);
	dm->length = attr->length;
	return &dm->ibv;
}

int uhca_free_dm(struct ibv_dm *dm)
{
	struct uhca_handle request = { .handle = to_dm(dm)->handle };

	return destroy_object(dm->context, UHCA_CMD_FREE_DM, REQUEST(request), dm);
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Device memory, which here is the process's own. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device/uverbs/commands.h"

#define MAX_LOG_ALIGN 21

static uint64_t bytes_allocated;

const struct device_part dm_part = { NULL, NULL, &bytes_allocated, sizeof(bytes_allocated) };

int cmd_alloc_dm(struct context *context, const struct uhca_command *command)
{
	const struct uhca_alloc_dm *request = command->core.request;
	struct uhca_alloc_dm_resp *response = command->core.response;
	uint64_t length = request->length;
	struct dm *dm;

	if (!length || request->log_align > MAX_LOG_ALIGN)
		return uhca_refuse(EINVAL, "DM: needs a length, and an alignment of at most 2^%d",
				   MAX_LOG_ALIGN);
	if (length > UHCA_MAX_DM_BYTES - bytes_allocated)
		return uhca_refuse(length > UHCA_MAX_DM_BYTES ? EINVAL : ENOMEM,
				   "DM: asked for %" PRIu64 " bytes, and %" PRIu64 " are left",
				   length, UHCA_MAX_DM_BYTES - bytes_allocated);
	dm = object_create(context, OBJECT_DM, 0);
	if (!dm)
		return ENOMEM;
	if (posix_memalign(&dm->memory, MAX(1UL << request->log_align, UHCA_CACHE_LINE), length)) {
		object_free(&dm->object);
		return ENOMEM;
	}
	memset(dm->memory, 0, length);
	dm->length = length;
	bytes_allocated += length;
	response->address = (uintptr_t)dm->memory;
	response->handle = dm->object.handle;
	return 0;
}

void release_dm(struct object *object)
{
	struct dm *dm = container_of(object, struct dm, object);

	bytes_allocated -= dm->length;
	free(dm->memory);
}

int cmd_free_dm(struct context *context, const struct uhca_command *command)
{
	const struct uhca_handle *request = command->core.request;

	return destroy_by_handle(context, OBJECT_DM, request->handle);
}

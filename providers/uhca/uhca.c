// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What libibverbs loads: joins the verbs to the devices that they can drive. */
#include <string.h>

#include "device/embedded.h"
#include "providers/uhca/context.h"
#include "providers/uhca/verbs.h"

static const void *match_device(const char *name, uint32_t driver_id)
{
	return strcmp(name, UHCA_EMBEDDED_NAME) ? NULL : &uhca_embedded_ops;
}

static const struct uhca_abi_driver driver = {
	.match = match_device,
	.open = uhca_open_context,
	.context_size = sizeof(struct uhca_context),
	.ops = &uhca_verbs,
};

static __attribute__((constructor)) void register_provider(void)
{
	if (uhca_abi_register(&driver))
		uhca_embedded_attach();
}

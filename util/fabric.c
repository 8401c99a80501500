// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "util/fabric.h"

#include <errno.h>
#include <string.h>

#include "util/log.h"
#include "util/setting.h"

int uhca_fabric_name(char name[UHCA_FABRIC_MAX + 1])
{
	static const char unnamed[] = "default";
	size_t length = uhca_setting("UHCA_FABRIC", name, UHCA_FABRIC_MAX + 1);

	if (length > UHCA_FABRIC_MAX) {
		uhca_error(
			"the fabric name (--fabric, UHCA_FABRIC) takes %zu bytes; at most %d fit",
			length, UHCA_FABRIC_MAX);
		return EINVAL;
	}
	if (!length)
		memcpy(name, unnamed, sizeof(unnamed));
	return 0;
}

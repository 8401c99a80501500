// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "util/setting.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/util.h"

size_t uhca_setting(const char *name, char *value, size_t size)
{
	const char *text = secure_getenv(name);
	size_t length;

	if (!text)
		text = "";
	while (isspace((unsigned char)*text))
		text++;
	length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	snprintf(value, size, "%.*s", (int)length, text);
	return length;
}

bool uhca_setting_is_on(const char *name)
{
	static const char *const off[] = { "", "0", "no", "off", "false" };
	char value[8];

	uhca_setting(name, value, sizeof(value));
	for (size_t i = 0; i < ARRAY_SIZE(off); i++)
		if (!strcasecmp(value, off[i]))
			return false;
	return true;
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "util/key.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/log.h"
#include "util/util.h"

#define KEY_FILE_MAX 1024
#define KEY_DIGITS ((size_t)2 * UHCA_KEY_BYTES)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACE " \t\r\n"

/* Returns what is wrong with the text, or NULL. Never quotes it, as it may be a secret. */
static const char *parse(char *text, uint8_t key[UHCA_KEY_BYTES])
{
	char *rest;
	const char *label = strtok_r(text + strspn(text, BYTE_ORDER_MARK), SPACE, &rest);
	const char *version = strtok_r(NULL, SPACE, &rest);
	const char *digits = strtok_r(NULL, SPACE, &rest);

	if (!label || !version || strcasecmp(label, UHCA_KEY_LABEL) != 0)
		return "is no uhca key; make one with 'uhca keygen'";
	if (strcmp(version, UHCA_KEY_VERSION) != 0)
		return "is not of format " UHCA_KEY_VERSION ", the only one that this uhca reads";
	if (!digits || strlen(digits) != KEY_DIGITS ||
	    strspn(digits, "0123456789abcdefABCDEF") != KEY_DIGITS)
		return "is damaged: the key must be 64 hexadecimal digits";
	if (strtok_r(NULL, SPACE, &rest))
		return "is damaged: there is more text after the key";
	for (size_t i = 0; i < UHCA_KEY_BYTES; i++)
		key[i] = strtoul((char[]){ digits[2 * i], digits[2 * i + 1], 0 }, NULL, 16);
	return NULL;
}

int uhca_key_read(const char *path, uint8_t key[UHCA_KEY_BYTES])
{
	char text[KEY_FILE_MAX + 1] = { 0 };
	struct stat status = { 0 };
	const char *objection;
	size_t length = 0;
	FILE *file;
	int error;

	/* The first reader would drain a pipe, and the next would wait for ever. */
	if (!stat(path, &status) && !S_ISREG(status.st_mode)) {
		uhca_error("the key file '%s' is no regular file, and each process must read it",
			   path);
		return EINVAL;
	}
	file = fopen(path, "re");
	if (file) {
		setbuf(file, NULL);
		length = fread(text, 1, KEY_FILE_MAX, file);
	}
	error = !file || ferror(file) || fstat(fileno(file), &status) ? errno : 0;
	if (file)
		fclose(file);
	if (error) {
		uhca_error("cannot read the key file '%s': %s", path, strerror(error));
		return error;
	}
	objection = length == KEY_FILE_MAX ? "is too long to be a uhca key" : parse(text, key);
	if (!objection && status.st_mode & (S_IROTH | S_IWOTH))
		objection = "is open to all users; run 'chmod 600' on it";
	explicit_bzero(text, sizeof(text));
	if (objection)
		uhca_error("the key file '%s' %s", path, objection);
	return objection ? EINVAL : 0;
}

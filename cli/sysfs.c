// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * libibverbs reads a single tree, so a host's devices are joined with ours in a directory of
 * symbolic links. `uhca env` leaves no process behind to remove it. Instead there is one for each
 * user and installation, which every run shares and only ever adds to; libibverbs skips the
 * dangling link of a device that has gone.
 */
#include "cli/sysfs.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/text.h"

static bool exists(const char *tree, const char *relative)
{
	char *path = format_text("%s/%s", tree, relative);
	bool found = !access(path, F_OK);

	free(path);
	return found;
}

/* /sys, unless the user has pointed libibverbs at a tree that is not one of ours. */
static const char *host_tree(void)
{
	const char *chosen = getenv("SYSFS_PATH");

	return chosen && chosen[0] == '/' && !exists(chosen, "class/infiniband/uhca0") ? chosen
										       : "/sys";
}

/* Calls `visit` for each entry of tree/relative, until it returns false. */
static bool each_entry(const char *tree, const char *relative, const void *context,
		       bool (*visit)(const char *tree, const char *entry, const void *context))
{
	char *path = format_text("%s/%s", tree, relative);
	DIR *directory = opendir(path);
	struct dirent *entry;
	bool going = true;

	free(path);
	if (!directory)
		return true;
	while (going && (entry = readdir(directory))) {
		if (entry->d_name[0] == '.')
			continue;
		path = format_text("%s/%s", relative, entry->d_name);
		going = visit(tree, path, context);
		free(path);
	}
	closedir(directory);
	return going;
}

static bool stop(const char *tree, const char *entry, const void *context)
{
	return false;
}

static bool has_devices(const char *tree)
{
	return !each_entry(tree, "class/infiniband", NULL, stop);
}

/* Readable, like the installed tree, for a command that goes on to change its user. */
static bool make_directory(int parent, const char *name)
{
	return !mkdirat(parent, name, 0755) || errno == EEXIST;
}

/* The first link of a name stays. */
static bool link_entry(const char *tree, const char *entry, const void *joined)
{
	char *target = format_text("%s/%s", tree, entry);
	bool linked = !symlinkat(target, *(const int *)joined, entry) || errno == EEXIST;

	free(target);
	return linked;
}

static bool link_class(const char *tree, const char *class, const void *joined)
{
	return make_directory(*(const int *)joined, class) &&
	       each_entry(tree, class, joined, link_entry);
}

/* The name is predictable and the parent may be shared, so only we may be able to write it. */
static int open_private(const char *path)
{
	struct stat status;
	int fd;

	if (!make_directory(AT_FDCWD, path))
		return -1;
	fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || (!fstat(fd, &status) && status.st_uid == geteuid() &&
		       !(status.st_mode & (S_IWGRP | S_IWOTH))))
		return fd;
	close(fd);
	errno = EPERM;
	return -1;
}

static bool join(const char *path, const char *installed, const char *host)
{
	int joined = open_private(path);
	bool done;

	if (joined < 0)
		return false;
	done = make_directory(joined, "class") &&
	       each_entry(installed, "class", &joined, link_class) &&
	       link_class(host, "class/infiniband", &joined) &&
	       link_class(host, "class/infiniband_verbs", &joined);
	close(joined);
	return done;
}

/* FNV-1a. */
static uint64_t hash_text(const char *text, uint64_t hash)
{
	do
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
	while (*text++);
	return hash;
}

char *sysfs_tree(const char *installed)
{
	const char *temporary = getenv("TMPDIR");
	const char *host = host_tree();
	char *path;

	if (has_devices(host)) {
		path = format_text("%s/uhca-%u-%016" PRIx64,
				   temporary && temporary[0] == '/' ? temporary : "/tmp", geteuid(),
				   hash_text(host, hash_text(installed, 0xcbf29ce484222325)));
		if (join(path, installed, host))
			return path;
		warn("this host's RDMA devices will be hidden; set TMPDIR to a directory of yours: %s",
		     path);
		free(path);
	}
	return format_text("%s", installed);
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * uhca rxe on|off. The provider takes Soft-RoCE devices when the stock provider is not loaded, and
 * libibverbs loads what the files in its directory name. So `on` moves the files that name the
 * stock provider into a subdirectory, which libibverbs does not read, and `off` moves them back.
 */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/text.h"

#define DRIVER_DIRECTORY "/etc/libibverbs.d"
#define ASIDE_DIRECTORY DRIVER_DIRECTORY "/set-aside-by-uhca"

enum {
	NAMES_STOCK = 1,
	NAMES_UHCA = 2,
	NAMES_MISSING_UHCA = 4,
	NAMES_OTHER = 8
};

static _Noreturn void cannot(const char *verb, const char *path)
{
	bool forbidden = errno == EACCES || errno == EPERM;

	errx(EXIT_FAILURE, "cannot %s %s: %s%s", verb, path, strerror(errno),
	     forbidden ? "; run this as root" : "");
}

/* The names for the other ABI numbers are links to this one. */
static bool is_installed(const char *stem)
{
	char *path = format_text("%s-rdmav34.so", stem);
	bool found = !access(path, F_OK);

	free(path);
	return found;
}

/* A driver is given by its name, or by the path of its library up to that name. */
static int classify_driver(const char *driver)
{
	const char *name = driver;

	if (driver[0] == '/' && !strncmp(basename(driver), "lib", strlen("lib")))
		name = basename(driver) + strlen("lib");
	if (!strcmp(name, "rxe"))
		return NAMES_STOCK;
	if (strcmp(name, "uhca") != 0)
		return NAMES_OTHER;
	return name == driver || is_installed(driver) ? NAMES_UHCA : NAMES_MISSING_UHCA;
}

/* libibverbs reads every regular file, whatever its name, and so also a stray backup. */
static int classify_file(const char *name)
{
	char *path = format_text(DRIVER_DIRECTORY "/%s", name), *line = NULL;
	struct stat status;
	size_t size = 0;
	int names = 0;

	if (!stat(path, &status) && S_ISREG(status.st_mode)) {
		FILE *file = fopen(path, "re");

		if (!file)
			cannot("read", path);
		while (getline(&line, &size, file) > 0) {
			char *rest;
			const char *keyword = strtok_r(line, " \t\n", &rest);
			const char *driver = strtok_r(NULL, " \t\n", &rest);

			if (driver && !strcmp(keyword, "driver"))
				names |= classify_driver(driver);
		}
		fclose(file);
	}
	free(line);
	free(path);
	return names;
}

/* Refuses, before anything has moved, what would leave a device without a provider. */
static void check_driver_files(struct dirent **files, int count)
{
	int all = 0;

	for (int i = 0; i < count; i++) {
		int names = classify_file(files[i]->d_name);

		if (names & NAMES_STOCK && names != NAMES_STOCK)
			errx(EXIT_FAILURE,
			     DRIVER_DIRECTORY
			     "/%s names other drivers beside rxe; give rxe a file of its own",
			     files[i]->d_name);
		all |= names;
	}
	if (all & NAMES_UHCA)
		return;
	if (all & NAMES_MISSING_UHCA)
		errx(EXIT_FAILURE, "uhca's provider is not where the file in " DRIVER_DIRECTORY
				   " says; correct that path, or install uhca again");
	errx(EXIT_FAILURE,
	     "no file in " DRIVER_DIRECTORY " names uhca; copy the installed uhca.driver there");
}

static void set_aside(const char *name, const char *live, const char *aside)
{
	if (classify_file(name) != NAMES_STOCK)
		return;
	if (mkdir(ASIDE_DIRECTORY, 0755) && errno != EEXIST)
		cannot("create", ASIDE_DIRECTORY);
	if (rename(live, aside))
		cannot("move", live);
}

/* A file that a package has installed in the meantime is the newer one, and stays. */
static void restore(const char *name, const char *live, const char *aside)
{
	if (access(live, F_OK) ? rename(aside, live) : unlink(aside))
		cannot("restore", live);
}

static int is_entry(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static void switch_provider(bool on)
{
	const char *directory = on ? DRIVER_DIRECTORY : ASIDE_DIRECTORY;
	struct dirent **files;
	int count = scandir(directory, &files, is_entry, alphasort);

	if (count < 0 && errno == ENOENT && !on)
		return;
	if (count < 0)
		cannot("read", directory);
	if (on)
		check_driver_files(files, count);

	for (int i = 0; i < count; i++) {
		const char *name = files[i]->d_name;
		char *live = format_text(DRIVER_DIRECTORY "/%s", name);
		char *aside = format_text(ASIDE_DIRECTORY "/%s", name);

		(on ? set_aside : restore)(name, live, aside);
		free(aside);
		free(live);
		free(files[i]);
	}
	free(files);
	if (!on && rmdir(directory))
		cannot("remove", directory);
}

int command_rxe(int argc, char **argv)
{
	bool on = argc == 2 && !strcasecmp(argv[1], "on");

	options_take_none(argc, argv);
	if (!on && (argc != 2 || strcasecmp(argv[1], "off") != 0))
		exit_with_usage_error("rxe takes one argument, 'on' or 'off'");
	switch_provider(on);
	return EXIT_SUCCESS;
}

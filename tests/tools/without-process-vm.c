// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Runs a command with process_vm_* refused, as Yama and containers refuse them. */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 2)
		errx(2, "usage: without-process-vm COMMAND...");
	if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(process_vm_readv), 0) ||
	    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(process_vm_writev), 0) ||
	    seccomp_load(filter))
		errx(1, "cannot install a seccomp filter");
	execvp(argv[1], argv + 1);
	err(127, "%s", argv[1]);
}

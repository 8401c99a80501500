// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The uverbs file, and which descriptors count as it. */
#include <fcntl.h>
#include <pthread.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "preload/preload.h"
#include "tests/lib/test.h"

struct request {
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_create_comp_channel body;
};

static int open_uverbs(void)
{
	int fd = open(UHCA_UVERBS_PATH, O_RDWR | O_CLOEXEC);

	assert_true(fd >= 0);
	return fd;
}

/* Writes a command to `fd`. True if the device got it; otherwise `*written` is write()'s result. */
static bool reaches_device(int fd, ssize_t *written)
{
	struct ib_uverbs_create_comp_channel_resp response = { UINT32_MAX };
	struct request request = { { IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, sizeof(request) / 4,
				     1 },
				   { (uintptr_t)&response } };

	*written = write(fd, &request, sizeof(request));
	return response.fd != UINT32_MAX && !close(response.fd);
}

static bool is_device(int fd)
{
	ssize_t written;

	return reaches_device(fd, &written);
}

/* `fd` is a memfd, as the uverbs file is, so that only the inode tells them apart. */
static void expect_plain_file(int fd)
{
	struct stat status;
	ssize_t written;

	assert_false(reaches_device(fd, &written));
	assert_int_equal(written, sizeof(struct request));
	assert_ok(fstat(fd, &status));
	assert_true(S_ISREG(status.st_mode));
	assert_int_equal(status.st_size, written);
	assert_ok(close(fd));
}

TEST(a_number_replaced_by_dup2_is_the_programs)
{
	int mine = memfd_create("mine", 0);
	int fd;

	context();
	fd = open_uverbs();
	assert_true(is_device(fd));
	assert_int_equal(dup2(mine, fd), fd);
	expect_plain_file(fd);
}

TEST(a_number_closed_behind_libc_is_the_programs_and_can_be_the_devices_again)
{
	int fd;

	context();
	fd = open_uverbs();
	assert_ok(syscall(SYS_close, fd));
	assert_int_equal(memfd_create("mine", 0), fd);
	expect_plain_file(fd);
	assert_int_equal(open_uverbs(), fd);
	assert_true(is_device(fd));
}

TEST(a_copy_refuses_commands_and_closing_it_spares_the_original)
{
	int copy = dup(context()->cmd_fd);
	ssize_t written;

	assert_false(reaches_device(copy, &written));
	assert_int_equal(written, -1);
	assert_ok(close(copy));
	assert_true(is_device(context()->cmd_fd));
}

static void expect_success(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

TEST(a_forked_child_cannot_use_its_parents_file_but_can_open_its_own)
{
	int fd = context()->cmd_fd;
	pid_t child = fork();

	if (!child) {
		assert_false(is_device(fd));
		assert_ok(close(fd));
		assert_true(is_device(open_context()->cmd_fd));
		execlp("true", "true", NULL);
		abort();
	}
	expect_success(child);
	assert_true(is_device(fd));
}

/* Such a child shares its parent's memory, and often closes every descriptor. */
TEST(a_vfork_child_closes_only_its_own_copy, plain)
{
	volatile int fd = context()->cmd_fd;
	pid_t child = vfork();

	if (!child)
		_exit(close(fd));
	expect_success(child);
	assert_true(is_device(fd));
}

TEST(a_high_number_works, plain)
{
	struct rlimit limit;
	int fd;

	context();
	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	skip_unless(limit.rlim_max > 5100, "the limit on open files is too low");
	limit.rlim_cur = 5100;
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
	do
		fd = open_uverbs();
	while (fd < 5000);
	assert_true(is_device(fd));
}

static void *churn(void *unused)
{
	for (unsigned int i = 0; i < scaled(2000); i++) {
		int fd = open_uverbs();
		struct stat status;

		assert_ok(fstat(fd, &status));
		assert_true(S_ISCHR(status.st_mode));
		assert_ok(close(fd));
		expect_plain_file(memfd_create("mine", 0));
	}
	return NULL;
}

TEST(threads_reuse_each_others_numbers)
{
	pthread_t threads[4];

	context();
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_ok(pthread_create(&threads[i], NULL, churn, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_ok(pthread_join(threads[i], NULL));
}

TEST(bad_commands_are_refused)
{
	struct request request = { .header = { IB_USER_VERBS_CMD_ALLOC_PD, 4, 1 } };
	struct ib_uverbs_ioctl_hdr call = { .length = sizeof(call), .object_id = UVERBS_OBJECT_QP };
	int fd = context()->cmd_fd;

	assert_int_equal(write(fd, &request, 3), -1);
	assert_int_equal(errno, EINVAL);
	assert_int_equal(write(fd, &request, sizeof(request)), -1);
	assert_int_equal(errno, EOPNOTSUPP);
	assert_int_equal(ioctl(fd, RDMA_VERBS_IOCTL, &call), -1);
	assert_int_equal(errno, EPROTONOSUPPORT);
	call.num_attrs = 1;
	assert_int_equal(ioctl(fd, RDMA_VERBS_IOCTL, &call), -1);
	assert_int_equal(errno, EINVAL);
}

TEST(gids_agree_with_the_port_and_with_sysfs)
{
	struct ibv_gid_entry entry, table[2];
	union ibv_gid gid;
	__be16 pkey;

	assert_ok(ibv_query_gid(context(), PORT, 0, &gid));
	assert_int_equal(be64toh(gid.global.subnet_prefix), 0xfe80000000000000);
	assert_int_equal(be64toh(gid.global.interface_id) & 0xffff, port_attr().lid);
	assert_int_equal(ibv_get_device_guid(context()->device), device_attr().orig_attr.node_guid);
	assert_ok(ibv_query_pkey(context(), PORT, 0, &pkey));
	assert_int_equal(pkey, 0xffff);

	assert_ok(ibv_query_gid_ex(context(), PORT, 0, &entry, 0));
	assert_memory_equal(&entry.gid, &gid, sizeof(gid));
	assert_int_equal(entry.gid_type, IBV_GID_TYPE_IB);
	assert_int_equal(entry.port_num, PORT);
	assert_int_equal(ibv_query_gid_table(context(), table, 2, 0), 1);
	assert_memory_equal(&table[0], &entry, sizeof(entry));

	assert_int_equal(ibv_query_gid_ex(context(), PORT, 1, &entry, 0), EINVAL);
	assert_int_equal(ibv_query_gid_ex(context(), PORT + 1, 0, &entry, 0), EINVAL);
	assert_int_equal(ibv_query_gid_ex(context(), PORT, 0, &entry, 1), EINVAL);
	assert_int_equal(ibv_query_gid_table(context(), table, 0, 0), -EINVAL);
}

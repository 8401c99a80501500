// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The system calls on the uverbs file. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "providers/uhca/rxe/file.h"
#include "util/log.h"

/* More than the largest request or response, with its headers and driver part. */
#define MESSAGE_MAX 512

static char *append(char *to, const void *from, size_t size)
{
	return size ? mempcpy(to, from, size) : to;
}

static int write_whole(int fd, const void *message, size_t size)
{
	return write(fd, message, size) < 0 ? errno : 0;
}

int rxe_write(const struct rxe_file *file, uint32_t op, struct uhca_payload core,
	      struct uhca_payload driver)
{
	bool extended = op & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	size_t response_size = core.response_size + driver.response_size;
	_Alignas(uint64_t) char request[MESSAGE_MAX], response[MESSAGE_MAX] = { 0 };
	struct ib_uverbs_ex_cmd_hdr extension = {
		.response = response_size ? (uintptr_t)response : 0,
		.provider_in_words = driver.request_size / 8,
		.provider_out_words = driver.response_size / 8,
	};
	struct ib_uverbs_cmd_hdr header = { .command = op };
	size_t start = sizeof(header) + (extended ? sizeof(extension) : 0);
	size_t size = start + core.request_size + driver.request_size;
	int err;

	if (size > MESSAGE_MAX || response_size > MESSAGE_MAX)
		return uhca_refuse(EINVAL, "Soft-RoCE: command %#x is too large", op);

	header.in_words = extended ? core.request_size / 8 : size / 4;
	header.out_words = extended ? core.response_size / 8 : response_size / 4;
	memcpy(request, &header, sizeof(header));
	append(append(request + start, core.request, core.request_size), driver.request,
	       driver.request_size);
	/* A classic request that has a response begins with its address. */
	if (extended)
		memcpy(request + sizeof(header), &extension, sizeof(extension));
	else if (response_size)
		memcpy(request + start, &extension.response, sizeof(extension.response));

	err = write_whole(file->fd, request, size);
	if (err)
		return uhca_refuse(err, "Soft-RoCE: the kernel refused command %#x: %m", op);
	append(core.response, response, core.response_size);
	append(driver.response, response + core.response_size, driver.response_size);
	return 0;
}

/* An empty POST_SEND. It is most of a send's cost, so it takes the short way. */
int rxe_ring_send_doorbell(const struct rxe_object *qp)
{
	struct ib_uverbs_post_send_resp response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		uint64_t response;
		uint32_t handle, wr_count, sge_count, wqe_size;
	} request = {
		.header = { .command = IB_USER_VERBS_CMD_POST_SEND,
			    .in_words = sizeof(request) / 4,
			    .out_words = sizeof(response) / 4 },
		.response = (uintptr_t)&response,
		.handle = qp->handle,
		.wqe_size = sizeof(struct ib_uverbs_send_wr),
	};
	int err = write_whole(qp->file->fd, &request, sizeof(request));

	if (unlikely(err))
		return uhca_refuse(err, "QP %#x: the kernel refused the doorbell: %m", qp->qpn);
	return 0;
}

int rxe_map(const struct rxe_file *file, struct rxe_queue *queue, const struct rxe_map_info *info)
{
	void *ring = mmap(NULL, info->size, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd,
			  (off_t)info->offset);

	if (ring == MAP_FAILED)
		return uhca_refuse(errno, "Soft-RoCE: cannot map a ring of %u bytes: %m",
				   info->size);
	rxe_unmap(queue);
	queue->kernel = ring;
	queue->mapped_size = info->size;
	return 0;
}

void rxe_unmap(struct rxe_queue *queue)
{
	if (queue->kernel)
		munmap(queue->kernel, queue->mapped_size);
	queue->kernel = NULL;
}

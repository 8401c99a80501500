// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/link/shm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "device/counters.h"
#include "device/link/sealed.h"
#include "device/link/shm_link.h"
#include "device/loop.h"
#include "util/log.h"

ALWAYS_INLINE enum attention shm_peer_attention(struct link *link)
{
	return atomic_load_explicit(&to_shm(link)->theirs->attention, memory_order_relaxed);
}

static void ring_socket(struct shm_link *shm)
{
	/* A full socket wakes the peer anyway, and the loop reports a closed one. */
	send_now(shm->socket.fd, "", 1);
	count(COUNT_WAKEUPS, 1);
}

static NOINLINE void wake_if_asleep(struct shm_link *shm)
{
	unsigned int asleep = ATTENTION_ASLEEP;

	/* Pairs with the fence in peers_set_attention(): it sees our stores, or we see it asleep.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	if (shm_peer_attention(&shm->link) == ATTENTION_ASLEEP &&
	    atomic_compare_exchange_strong(&shm->theirs->attention, &asleep, ATTENTION_WOKEN))
		ring_socket(shm);
}

ALWAYS_INLINE void shm_flush(struct link *link)
{
	if (unlikely(!peer_is_looking(link)))
		wake_if_asleep(to_shm(link));
}

static void nudge(struct link *link)
{
	if (shm_peer_attention(link) == ATTENTION_POLLED)
		ring_socket(to_shm(link));
	else
		shm_flush(link);
}

COLD void shm_abort(struct link *link)
{
	struct shm_link *shm = to_shm(link);

	if (!shm->aborted)
		uhca_error("process %d broke the protocol, and is cut off", shm->direct.peer_pid);
	shm->aborted = true;
	shutdown(shm->socket.fd, SHUT_RDWR);
}

static void set_attention(struct link *link, enum attention attention)
{
	atomic_uint *shared = &to_shm(link)->mine->attention;

	/* A store that changes nothing would still take the line from the peer. */
	if (atomic_load_explicit(shared, memory_order_relaxed) != attention)
		atomic_store_explicit(shared, attention, memory_order_relaxed);
}

static void destroy(struct link *link)
{
	struct shm_link *shm = to_shm(link);

	shm_stop_sending(shm);
	watch_close(&shm->socket);
	munmap(shm->segment, sizeof(*shm->segment));
	free(shm);
}

const struct link_ops shm_link_ops = {
	.reserve = shm_reserve,
	.commit = shm_commit,
	.flush = shm_flush,
	.peek = shm_peek,
	.read = shm_read,
	.consume = shm_consume,
	.record_ack = shm_record_ack,
	.announce = shm_announce,
	.peer_ack = shm_peer_ack,
	.set_attention = set_attention,
	.peer_attention = shm_peer_attention,
	.nudge = nudge,
	.abort = shm_abort,
	.destroy = destroy,
};

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct shm_link *shm = container_of(watch, struct shm_link, socket);
	char wake;

	if (events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR))
		link_broken(&shm->link);
	else
		recv(watch->fd, &wake, sizeof(wake), MSG_DONTWAIT);
}

int shm_create_memory(void)
{
	return sealed_create("uhca-link", sizeof(struct shm_segment));
}

int shm_link_open(int socket_fd, int memory_fd, bool caller, uint32_t route, pid_t peer_pid)
{
	struct shm_link *shm = calloc(1, sizeof(*shm));
	int error;

	if (shm)
		shm->segment = sealed_map(memory_fd, sizeof(*shm->segment));
	if (!shm || !shm->segment) {
		error = errno;
		close(socket_fd);
		free(shm);
		return error;
	}
	shm->mine = &shm->segment->side[!caller];
	shm->theirs = &shm->segment->side[caller];
	shm->direct = (struct direct_end){ .mine = &shm->mine->direct,
					   .theirs = &shm->theirs->direct,
					   .peer_pid = peer_pid };
	shm->link = (struct link){ .ops = &shm_link_ops,
				   .route = route,
				   .max_payload = SHM_MAX_PAYLOAD,
				   .direct = &shm->direct };

	error = watch_open(&shm->socket, socket_fd, EPOLLIN | EPOLLRDHUP, socket_ready);
	if (error) {
		destroy(&shm->link);
		return error;
	}
	return link_established(&shm->link);
}

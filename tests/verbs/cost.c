// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What the data path must not spend: system calls, allocations, and CPU time while idle. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/lib/test.h"

#define WINDOW 1024

static atomic_ulong allocations, system_calls;
static atomic_int listener = -1;

/* These stand in front of glibc's allocator for the whole process. */
#define COUNTED(name, parameters, arguments)                          \
	void *__libc_##name parameters;                               \
	__attribute__((visibility("default"))) void *name parameters; \
	void *name parameters                                         \
	{                                                             \
		allocations++;                                        \
		return __libc_##name arguments;                       \
	}

COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *old, size_t size), (old, size))
COUNTED(memalign, (size_t alignment, size_t size), (alignment, size))

__attribute__((visibility("default"))) void *aligned_alloc(size_t alignment, size_t size)
{
	return memalign(alignment, size);
}

__attribute__((visibility("default"))) int posix_memalign(void **out, size_t alignment, size_t size)
{
	*out = memalign(alignment, size);
	return *out ? 0 : ENOMEM;
}

static void *count_and_allow(void *argument)
{
	wait_for(listener >= 0);
	for (;;) {
		struct seccomp_notif call = { 0 };
		struct seccomp_notif_resp verdict = { .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };

		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
			continue;
		system_calls++;
		verdict.id = call.id;
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
	}
	return NULL;
}

/* Counts the calls of this thread and of those started later, such as the device's. */
static void count_system_calls(void)
{
	struct sock_filter notify = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
	pthread_t thread;

	assert_ok(pthread_create(&thread, NULL, count_and_allow, NULL));
	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	listener =
		(int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
			     &(struct sock_fprog){ 1, &notify });
	skip_unless(listener >= 0, "seccomp notification is not available");
}

/* Spins, since the harness's waits make system calls. The child receives. */
static void stream(struct peer *peer, struct endpoint *ep, uint32_t length, int messages)
{
	struct ibv_cq *cq = peer->in_child ? ep->recv_cq : ep->send_cq;
	int posted = 0, completed = 0;

	while (completed < messages) {
		struct ibv_wc wc[16];
		int count;

		for (; posted < messages && posted - completed < WINDOW; posted++)
			assert_ok(peer->in_child ? try_recv(ep, .length = length)
						 : try_send(ep, .length = length));
		count = ibv_poll_cq(cq, ARRAY_SIZE(wc), wc);
		assert_true(count >= 0);
		for (int i = 0; i < count; i++, completed++)
			assert_ok(wc[i].status);
	}
}

/* Returns how far `tally` rose. Sleeping and waking add to it on a loaded machine. */
static unsigned long cost_of_stream(struct peer *peer, atomic_ulong *tally, bool shared,
				    uint32_t length, int messages)
{
	struct endpoint *ep =
		endpoint_to(peer, .depth = WINDOW, .srq = shared ? make_srq(WINDOW) : NULL);
	unsigned long before;

	needs_uhca0("needs no doorbell call");
	stream(peer, ep, length, 2 * WINDOW);
	before = *tally;
	assert_true(before > 0);
	stream(peer, ep, length, messages);
	return *tally - before;
}

TEST(polled_messages_need_no_system_calls)
{
	struct peer *peer = peer_fork();

	count_system_calls();
	assert_in_range(cost_of_stream(peer, &system_calls, false, 8, 200000), 0, 200000 / 20);
	assert_in_range(cost_of_stream(peer, &system_calls, true, 8, 200000), 0, 200000 / 20);
	assert_in_range(cost_of_stream(peer, &system_calls, false, 1024, 100000), 0, 100000 / 10);
}

TEST(messages_need_no_allocations)
{
	struct peer *peer = peer_fork();

	assert_in_range(cost_of_stream(peer, &allocations, false, 8, 100000), 0, 10);
	assert_in_range(cost_of_stream(peer, &allocations, true, 8, 100000), 0, 10);
	assert_in_range(cost_of_stream(peer, &allocations, false, 64 * KIB, 1000), 0, 10);
}

static long switches(int who)
{
	struct rusage usage;

	assert_ok(getrusage(who, &usage));
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* A thread that spins on a core of its own makes no switch, so the CPU time counts too. */
static bool other_threads_rest(void)
{
	long before = switches(RUSAGE_SELF) - switches(RUSAGE_THREAD);
	clock_t start = clock();

	sleep_ms(600);
	return switches(RUSAGE_SELF) - switches(RUSAGE_THREAD) == before &&
	       clock() - start < CLOCKS_PER_SEC / 100;
}

TEST(idle_process_makes_no_context_switches)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, .depth = WINDOW);

	stream(peer, ep, LENGTH, 100);
	post_recv(ep);
	peer_sync(peer);
	settle();
	for (int attempt = 0; !other_threads_rest(); attempt++)
		require(attempt < 20, "the device keeps running with nothing to do");
}

TEST(direct_accesses_do_not_wake_the_target, plain)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer);
	uint64_t direct;

	needs_uhca0("has this shortcut");
	for (int i = 0; i < 300 && !peer->in_child; i++) {
		perform(ep, .opcode = IBV_WR_RDMA_WRITE, .length = 8);
		sleep_ms(1);
	}
	test_finish();
	direct = counter("direct_messages");
	skip_unless(direct > 0, "process_vm_* does not reach the peer");
	/* A request through the link, its answer and two nudges may each wake someone. */
	assert_in_range(counter("wakeups"), 0, 4 * (counter("tx_messages") - direct));
}

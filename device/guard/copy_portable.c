// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* guarded_copy() for any architecture. */
#include <stdatomic.h>
#include <string.h>

#include "device/guard/guard.h"
#include "util/util.h"

struct copy {
	char *to;
	const char *from;
	size_t length;
};

static void copy_in_order(void *argument)
{
	const struct copy *copy = argument;
	size_t tail = MIN(copy->length, sizeof(uint64_t));
	size_t head = copy->length - tail;

	memcpy(copy->to, copy->from, head);
	/* Pairs with whatever the application does after it has seen the last byte. */
	atomic_thread_fence(memory_order_release);
	if (tail == sizeof(uint64_t))
		memcpy(copy->to + head, copy->from + head, sizeof(uint64_t));
	else
		for (size_t i = 0; i < tail; i++)
			__atomic_store_n(&copy->to[i], copy->from[i], __ATOMIC_RELEASE);
}

bool guarded_copy(void *to, const void *from, size_t length)
{
	return guard_call(copy_in_order, &(struct copy){ to, from, length });
}

bool guarded_copy_recover(ucontext_t *context)
{
	return false;
}

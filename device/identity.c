// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/identity.h"

#include <pthread.h>

static struct {
	pthread_once_t once;
	struct uhca_network network;
	int error;
} identity = { PTHREAD_ONCE_INIT };

/* A child may move to another network namespace, or change its settings. */
static void forget(void)
{
	identity.once = (pthread_once_t)PTHREAD_ONCE_INIT;
}

static void learn(void)
{
	static bool registered;

	if (!registered)
		pthread_atfork(NULL, NULL, forget);
	registered = true;
	identity.error = uhca_network_read(&identity.network);
}

const struct uhca_network *identity_network(void)
{
	pthread_once(&identity.once, learn);
	return identity.network.lid ? &identity.network : NULL;
}

int identity_check(void)
{
	identity_network();
	return identity.error;
}

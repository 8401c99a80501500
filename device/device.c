// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/device.h"

#include <stdlib.h>
#include <string.h>

#include "device/cm/groups.h"
#include "device/cm/remote.h"
#include "device/counters.h"
#include "device/fault/fault.h"
#include "device/link/local.h"
#include "device/link/names.h"
#include "device/link/segment.h"
#include "device/link/shm.h"
#include "device/loop.h"
#include "device/service.h"
#include "device/snapshot.h"
#include "device/tcp/handshake.h"
#include "device/tcp/interface.h"
#include "device/tcp/mesh.h"
#include "device/transport/direct.h"
#include "device/transport/keys.h"
#include "device/transport/peer.h"
#include "device/transport/xrc.h"
#include "device/uverbs/channel.h"
#include "device/uverbs/commands.h"
#include "device/uverbs/numbers.h"

/* In the order in which they start. */
static const struct device_part *const parts[] = {
	&loop_part,	&names_part,	 &keys_part,	  &direct_part,	   &shm_part,
	&local_part,	&handshake_part, &doors_part,	  &mesh_part,	   &interface_part,
	&peers_part,	&contexts_part,	 &numbers_part,	  &segments_part,  &xrc_part,
	&channel_part,	&cm_ids_part,	 &cm_groups_part, &cm_remote_part, &fault_part,
	&snapshot_part, &service_part,
};

struct uhca_lock device_mutex;

static pthread_once_t setup_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t users_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint users;

static int disable_cancellation(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

int device_enter(void)
{
	int cancel_state = disable_cancellation();

	device_lock();
	return cancel_state;
}

void device_leave(int cancel_state)
{
	device_unlock();
	pthread_setcancelstate(cancel_state, NULL);
}

static void stop_parts(size_t started)
{
	while (started--) {
		if (parts[started]->stop)
			parts[started]->stop();
		memset(parts[started]->state, 0, parts[started]->state_size);
	}
}

static int start_parts(void)
{
	counters_reset();
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		int error = parts[i]->start ? parts[i]->start() : 0;

		if (error) {
			stop_parts(i);
			return error;
		}
	}
	return 0;
}

static void before_fork(void)
{
	pthread_mutex_lock(&users_mutex);
	device_lock();
}

static void after_fork_in_parent(void)
{
	device_unlock();
	pthread_mutex_unlock(&users_mutex);
}

/* Keeps what the state points to reachable, so that a leak checker does not blame the child. */
static void abandon(const struct device_part *part)
{
	static void *volatile abandoned;
	void **copy = malloc(sizeof(*copy) + part->state_size);

	if (copy) {
		*copy = abandoned;
		memcpy(copy + 1, part->state, part->state_size);
		abandoned = copy;
	}
	memset(part->state, 0, part->state_size);
}

static void after_fork_in_child(void)
{
	int cancel_state = disable_cancellation();

	if (users) {
		contexts_disown();
		loop_disown();
		for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
			abandon(parts[i]);
		users = 0;
	}
	uhca_lock_init(&device_mutex);
	pthread_mutex_unlock(&users_mutex);
	pthread_setcancelstate(cancel_state, NULL);
}

static void setup(void)
{
	uhca_lock_init(&device_mutex);
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int device_get(void)
{
	int cancel_state;
	int error = 0;

	pthread_once(&setup_once, setup);
	pthread_mutex_lock(&users_mutex);
	cancel_state = device_enter();
	if (!users)
		error = start_parts();
	if (!error)
		users++;
	pthread_mutex_unlock(&users_mutex);
	device_leave(cancel_state);
	return error;
}

void device_put(void)
{
	int cancel_state;

	pthread_mutex_lock(&users_mutex);
	if (users == 1)
		mesh_linger();
	cancel_state = device_enter();
	if (!--users) {
		stop_parts(ARRAY_SIZE(parts));
		counters_write();
	}
	pthread_mutex_unlock(&users_mutex);
	device_leave(cancel_state);
}

/* Takes no lock: exit() may come from a signal handler that interrupted its holder. */
__attribute__((destructor)) static void at_exit(void)
{
	if (users) {
		mesh_linger();
		counters_write();
	}
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Other processes. peer_fork() returns twice, as fork() does, and each side gets a handle on the
 * other. The child opens the device afresh and ends with the test's body; its failure fails the
 * test. The two meet before either destroys anything.
 */
#ifndef TESTS_LIB_PEER_H
#define TESTS_LIB_PEER_H

#include <stdbool.h>
#include <sys/types.h>

struct peer {
	bool in_child; /* true on the child's side */
	pid_t pid;     /* of the other side; 0 once it is reaped */
	int socket;
	struct peer *next;
};

struct peer *peer_fork(void);

#define peer_send(peer, value) AT(peer_write(peer, &(value), sizeof(value)))
#define peer_receive(peer, value) AT(peer_read(peer, &(value), sizeof(value)))
/* A barrier. The side that waits is asleep and makes no verbs call. */
#define peer_sync(peer) AT(peer_barrier(peer))
void peer_write(struct peer *peer, const void *data, size_t length);
void peer_read(struct peer *peer, void *data, size_t length);
void peer_barrier(struct peer *peer);

/* For the parent. Each returns once it has taken effect. */
void peer_kill(struct peer *peer);
void peer_stop(struct peer *peer);
void peer_continue(struct peer *peer);
/* Waits for a child that ends by itself, and returns its wait status. */
int peer_wait(struct peer *peer);

/* For the runner. */
void peers_check(void);
void peers_meet(void);
void peers_join(void);
void peers_abandon(void);
void peer_exit_if_child(int status);

#endif

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Setting up and ending a connection, and finding a datagram service. */
#ifndef UHCA_DEVICE_CM_CONNECTION_H
#define UHCA_DEVICE_CM_CONNECTION_H

#include "device/cm/id.h"

/* What the program asks for. */
int connection_connect(struct cm_id *id, const struct rdma_ucm_connect *command);
int connection_accept(struct cm_id *id, const struct rdma_ucm_accept *command);
int connection_reject(struct cm_id *id, const struct rdma_ucm_reject *command);
int connection_disconnect(struct cm_id *id);
int connection_notify(struct cm_id *id, uint32_t event);

/* Gives a listener's new id its conversation. The id may be gone on return. */
void connection_answer(struct cm_id *id, struct conversation *conversation);
/*
 * Acts on what the peer has sent. Data can overtake the service thread, so this comes before each
 * command: a program that has had its peer's first message finds the connection established.
 */
void connection_catch_up(struct cm_id *id);
/* Hangs up, which tells the peer what destroying the id would. */
void connection_close(struct cm_id *id);

/* Puts what `message` says into an event. */
void connection_describe(const struct cm_id *id, const struct cm_message *message,
			 struct rdma_ucm_event_resp *event);

#endif

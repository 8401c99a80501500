/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The receive side of a QP: checks each request of a peer, executes it, and answers it. */
#ifndef UHCA_DEVICE_TRANSPORT_RESPONDER_H
#define UHCA_DEVICE_TRANSPORT_RESPONDER_H

#include "device/transport/peer.h"

/*
 * Serves the request that the link is showing. With `may_defer`, one that finds no receive posted
 * is left there, and false returned: the application has completions to see, and will post more.
 */
bool responder_serve(struct peer *peer, const struct packet *packet, bool may_defer);

/*
 * A shortcut for what sets the message rate: a whole send, next in sequence on an established RC
 * QP, into the first SGE of a receive. It serves and consumes that, and those like it that follow,
 * up to `most`, and returns how many. It leaves all errors and events to responder_serve().
 */
uint32_t serve_whole_sends(struct peer *peer, const struct packet *packet, uint32_t most);

/* As responder_serve(), once the QP is found. NULL drops the packet. */
bool responder_serve_at(struct qp *qp, struct peer *peer, const struct packet *packet,
			bool may_defer);
/* Whether the QP is ready to receive, and from this sender. */
bool responder_hears(const struct qp *qp, const struct peer *peer, const struct packet *packet);

/* Makes the next receive request the one that the QP holds. False if there is none. */
bool responder_take_receive(struct qp *qp);

/* Fails the QP for a request that it refused, with the event that goes with that NAK. */
void responder_fail(struct qp *qp, enum nak nak);

#endif

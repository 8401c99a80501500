/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The transport's side of a link: the requests that await an answer, the answers that await room,
 * and the QPs that await either. All QPs between two processes share one, and none of them holds up
 * the others: a packet is always taken off the link, and refused if it cannot be served.
 */
#ifndef UHCA_DEVICE_TRANSPORT_PEER_H
#define UHCA_DEVICE_TRANSPORT_PEER_H

#include "device/link/link.h"
#include "device/transport/keys.h"

struct request {
	struct qp *qp;	 /* NULL once the QP no longer cares */
	uint32_t length; /* bytes of its message that the packet stands for */
	uint8_t traits;	 /* enum opcode_traits */
};

enum reply_kind {
	REPLY_NAK,
	REPLY_VALUE,
	REPLY_READ, /* the memory is read, and its key checked again, when there is room */
};

struct reply {
	uint16_t request;
	uint8_t kind;
	uint8_t nak;
	uint32_t length; /* of a read; the RNR timer of a NAK */
	uint64_t value;	 /* or the address of a read */
	uint32_t rkey;
	uint32_t qpn;
	const struct pd *pd;
};

struct peer {
	struct link *link;

	/* Numbers of reliable requests, modulo 2^16. */
	uint16_t sent;
	uint16_t answered; /* of ours */
	uint16_t received;
	uint16_t ack; /* of theirs: the first that still has a reply queued, or `received` */
	uint16_t first_reply;
	uint16_t replies;

	bool stalled; /* it has long had no room, so unreliable packets for it are dropped */
	bool hot;     /* looked at in every poll */
	uint32_t idle_polls;
	TAILQ_HEAD(, qp) blocked;
	LIST_ENTRY(peer) hot_entry;
	LIST_ENTRY(peer) route_entry;
	LIST_ENTRY(peer) entry;

	struct request requests[PACKET_WINDOW];
	struct reply reply[PACKET_WINDOW];
};

extern const struct device_part peers_part;

/* Finds the peer for a route, or sets up a link for QP `qpn`, or 0. NULL if nobody is there. */
struct peer *peer_for(uint32_t route, uint32_t qpn);
/* Walks all peers, starting from NULL. */
struct peer *peer_next(struct peer *peer);

/* The peer has work in hand, so polls must look at it. */
void peer_heat(struct peer *peer);

static inline uint16_t peer_unanswered(const struct peer *peer)
{
	return peer->sent - peer->answered;
}

/* One round for a thread that polls: the busy peers, and one other. True if it found work. */
bool peers_poll(void);
/* One round over all peers, for a process that may sleep if this returns false. */
bool peers_serve(void);

/* After ATTENTION_ASLEEP, call peers_serve() for what was sent just before. */
void peers_set_attention(enum attention attention);
enum attention peers_attention(void);

#endif

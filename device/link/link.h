/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A link carries packets between two processes, in order and without loss, until it breaks. It
 * never blocks, and takes or gives a packet whole or not at all. The transport is written against
 * this interface alone.
 */
#ifndef UHCA_DEVICE_LINK_LINK_H
#define UHCA_DEVICE_LINK_LINK_H

#include <stdbool.h>
#include <sys/uio.h>

#include "device/link/packet.h"
#include "util/util.h"

/* The upper bits of a QP number name a block, and one process on a host holds each block. */
#define BLOCK_SHIFT 12
#define BLOCK_NUMBERS (1U << BLOCK_SHIFT)
#define BLOCKS (1U << (24 - BLOCK_SHIFT))

/* A route names a process: its host's LID, and one of its blocks. */
static inline uint32_t route_to(uint16_t lid, uint32_t qpn)
{
	return (uint32_t)lid << 16 | (qpn >> BLOCK_SHIFT) % BLOCKS;
}

static inline uint16_t route_lid(uint32_t route)
{
	return route >> 16;
}

static inline uint16_t route_block(uint32_t route)
{
	return (uint16_t)route;
}

/* Who will notice a packet that arrives at a process. */
enum attention {
	ATTENTION_ASLEEP,   /* nobody: the sender wakes the service thread */
	ATTENTION_WOKEN,    /* the service thread, which is about to sleep again */
	ATTENTION_SPINNING, /* the service thread */
	ATTENTION_POLLED,   /* the application, or within a tick the service thread */
};

/* How a link came to break. */
enum loss {
	LOSS_REFUSAL, /* nobody is there */
	LOSS_RESET,   /* the connection ended, though the peer may live */
	LOSS_SILENCE, /* the host has not answered for a while */
};

struct link {
	const struct link_ops *ops;
	struct peer *peer;
	uint32_t route;
	/* The same for all links of a route, so that a retry cuts a message at the same places. */
	uint32_t max_payload;
	enum loss loss;
	struct direct_end *direct; /* NULL unless the peer is on this host */
};

struct link_ops {
	/* Returns a header to fill in and commit, or NULL if there is no room now. */
	struct packet *(*reserve)(struct link *link, uint8_t flags, uint32_t length);
	/* Adds the payload and queues the packet. False, and nothing is sent, on a fault. */
	bool (*commit)(struct link *link, const struct iovec *payload, int count);
	/* Sees to it that committed packets get noticed. */
	void (*flush)(struct link *link);

	/* Copies the next header, whose `length` it has checked. False if there is none. */
	bool (*peek)(struct link *link, struct packet *packet);
	/* Copies out that packet's whole payload, at most once. False on a fault. */
	bool (*read)(struct link *link, const struct iovec *to, int count);
	void (*consume)(struct link *link);

	/* Records `ack` where the peer finds it even if this process ends at once. */
	void (*record_ack)(struct link *link, uint16_t ack);
	/* Tells the peer of the recorded ack and of free room: if it needs to know, or else `now`.
	 */
	void (*announce)(struct link *link, bool now);
	/*
	 * The ack that the peer announced, or with `recorded` the one that it recorded. It holds
	 * only once peek() has come up empty, since NAKs that precede it may be unread.
	 */
	uint16_t (*peer_ack)(struct link *link, bool recorded);

	void (*set_attention)(struct link *link, enum attention attention);
	enum attention (*peer_attention)(struct link *link);
	/* An answer is overdue: wakes the peer's service thread. */
	void (*nudge)(struct link *link);

	/* The peer broke the protocol. Nothing more arrives, and link_broken() follows. */
	void (*abort)(struct link *link);
	void (*destroy)(struct link *link);
};

extern const struct link_ops shm_link_ops __attribute__((visibility("hidden")));

/* What the data path calls of shm_link_ops, by name, so that it can be inlined. */
struct packet *shm_reserve(struct link *link, uint8_t flags, uint32_t length);
bool shm_commit(struct link *link, const struct iovec *payload, int count);
void shm_flush(struct link *link);
bool shm_peek(struct link *link, struct packet *packet);
bool shm_read(struct link *link, const struct iovec *to, int count);
void shm_consume(struct link *link);
void shm_record_ack(struct link *link, uint16_t ack);
void shm_announce(struct link *link, bool now);
uint16_t shm_peer_ack(struct link *link, bool recorded);
enum attention shm_peer_attention(struct link *link);

/* The recorded ack, whatever requests are unread. False if a NAK or response is among them. */
bool shm_sure_ack(struct link *link, uint16_t *ack);

/*
 * In place of reserve() and commit(), for a payload that fits beside its header. The first returns
 * NULL if it does not or anything is amiss, and the general way then finds out why.
 */
struct packet *shm_begin_short(struct link *link, uint8_t flags, const void *payload,
			       uint32_t length);
void shm_end_short(struct link *link, struct packet *packet, uint8_t flags, uint32_t length);

/* link_call(peek, link, &packet) is link->ops->peek(link, &packet), but quicker. */
#define link_call(op, ...) link_call_on(op, link_of_call(__VA_ARGS__, 0), __VA_ARGS__)
#define link_of_call(link, ...) (link)
#define link_call_on(op, link, ...)                                   \
	(likely((link)->ops == &shm_link_ops) ? shm_##op(__VA_ARGS__) \
					      : (link)->ops->op(__VA_ARGS__))

/* Implemented by the transport. */

/* Puts a new link to use, or destroys it and returns ENOMEM. */
int link_established(struct link *link);
/* Handles what is left in the link and destroys it. Only from a callback of the loop. */
void link_broken(struct link *link);
/* A packet or room may have come, which a poll should look for. */
void link_stirred(struct link *link);
bool link_exists(uint32_t route);

#endif

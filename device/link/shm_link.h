/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* One end of a shared-memory link: for shm.c, shm_send.c and shm_receive.c alone. */
#ifndef UHCA_DEVICE_LINK_SHM_LINK_H
#define UHCA_DEVICE_LINK_SHM_LINK_H

#include "device/link/bulk.h"
#include "device/link/link.h"
#include "device/link/shm_layout.h"
#include "device/loop.h"

/* Positions in the two rings of one direction. They run freely. */
struct cursor {
	uint32_t slot;
	uint32_t data;
};

struct shm_link {
	struct link link;
	struct shm_side *mine;
	struct shm_side *theirs;

	struct cursor sent;
	struct cursor room_end; /* as far as we know that we may send */
	uint32_t reserved_length;
	uint8_t reserved_flags;
	uint32_t run;		/* packets sent since one was received */
	bool long_slots;	/* the last packet took both lines of its slot */
	uint32_t data_to_claim; /* the length of the last payload, if another like it may follow */

	struct cursor received;
	struct cursor announced;
	uint32_t fetched_slots;	      /* prefetched up to here */
	const unsigned char *payload; /* of the packet last peeked at */
	uint32_t payload_span;	      /* how much of the data ring that takes */
	uint32_t payload_length;      /* if it takes any */
	bool fetch_payload;
	bool streaming;
	uint16_t recorded_ack;
	uint16_t told_ack; /* announced, or carried by a packet */
	bool aborted;

	bool may_be_wide;
	struct bulk_tuner tuner;
	struct shm_segment *segment;
	struct watch socket;
	struct direct_end direct;
};

static inline struct shm_link *to_shm(struct link *link)
{
	return container_of(link, struct shm_link, link);
}

static inline bool peer_is_looking(struct link *link)
{
	return shm_peer_attention(link) >= ATTENTION_SPINNING;
}

/*
 * A store to a line that the peer has read waits for the peer's copy to be invalidated. These
 * start that wait early, with a store to room that is free: a prefetch leaves a shared line shared.
 */
void shm_claim_next_slot(struct shm_link *shm);
void shm_claim_next_data(struct shm_link *shm);

void shm_stop_sending(struct shm_link *shm);
void shm_abort(struct link *link);

#endif

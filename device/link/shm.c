// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/link/shm.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "device/counters.h"
#include "device/guard/guard.h"
#include "device/link/bulk.h"
#include "device/link/sealed.h"
#include "device/link/shm_layout.h"
#include "device/loop.h"
#include "util/log.h"

/* The peer hears of free room at least this often. */
#define ANNOUNCE_SLOTS 32
#define ANNOUNCE_BYTES (16 * 1024)

/* Links of one process that may touch all of their data ring. */
#define WIDE_LINKS 4
/* How many slots a stream takes for writing at a time. */
#define SLOTS_CLAIMED 16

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
	uint32_t reserved_flags;
	bool may_be_wide;
	struct bulk_tuner tuner;

	struct cursor received;
	struct cursor announced;
	const unsigned char *payload; /* of the packet last peeked at */
	uint32_t payload_span;	      /* how much of the data ring that takes */
	bool payload_uncached;
	bool reply_likely;
	uint16_t recorded_ack;
	uint16_t told_ack; /* announced, or carried by a packet */
	bool aborted;

	struct shm_segment *segment;
	struct watch socket;
	struct direct_end direct;
};

static unsigned int wide_links;

const struct device_part shm_part = { NULL, NULL, &wide_links, sizeof(wide_links) };

static struct shm_link *to_shm(struct link *link)
{
	return container_of(link, struct shm_link, link);
}

static uint8_t lap_of(uint32_t slot)
{
	return slot / SHM_SLOTS + 1;
}

static bool fits_in_slot(uint32_t header_size, uint32_t length)
{
	return length <= sizeof(union shm_slot) - header_size;
}

static uint32_t data_span(uint32_t skew, uint32_t length)
{
	return align_up(skew + length, UHCA_CACHE_LINE);
}

static ALWAYS_INLINE bool has_room(const struct shm_link *shm, uint32_t span)
{
	return shm->sent.slot != shm->room_end.slot && shm->room_end.data - shm->sent.data >= span;
}

/* Positions are reduced to the ring's size at each use, so a lie here spoils only the liar's data.
 */
static bool find_room(struct shm_link *shm, uint32_t span)
{
	/* Acquire: pairs with shm_announce(), so the peer has read what we will overwrite. */
	shm->room_end.slot =
		atomic_load_explicit(&shm->theirs->slots_consumed, memory_order_acquire) +
		SHM_SLOTS;
	shm->room_end.data =
		atomic_load_explicit(&shm->theirs->data_consumed, memory_order_acquire) +
		SHM_DATA_BYTES;
	return has_room(shm, span);
}

static uint32_t rest_of_ring(uint32_t position)
{
	return SHM_DATA_BYTES - position % SHM_DATA_BYTES;
}

/* How much of the data ring the next payload leaves out. */
static uint32_t data_skip(const struct shm_link *shm)
{
	bool wide = shm->tuner.way != BULK_CORE_TO_CORE && shm->may_be_wide;

	if (wide || shm->sent.data % SHM_DATA_BYTES < SHM_NARROW_BYTES)
		return 0;
	return rest_of_ring(shm->sent.data);
}

ALWAYS_INLINE struct packet *shm_reserve(struct link *link, uint8_t flags, uint32_t length)
{
	struct shm_link *shm = to_shm(link);
	uint32_t header_size = packet_header_size(flags);
	uint32_t span = fits_in_slot(header_size, length)
				? 0
				: data_skip(shm) + data_span(SHM_SKEW_MASK, length);

	if (unlikely(!has_room(shm, span)) && !find_room(shm, span))
		return NULL;
	shm->reserved_length = length;
	shm->reserved_flags = flags;
	return &shm_slot_at(shm->mine, shm->sent.slot)->packet;
}

static NOINLINE void tune(struct shm_link *shm)
{
	find_room(shm, 0);
	bulk_tune(&shm->tuner, shm->sent.slot, shm->room_end.slot - SHM_SLOTS, monotonic_ns());
	if (shm->tuner.way != BULK_CORE_TO_CORE && !shm->may_be_wide && wide_links < WIDE_LINKS) {
		shm->may_be_wide = true;
		wide_links++;
	}
}

static ALWAYS_INLINE bool gather(enum bulk_way way, unsigned char *to, const struct iovec *payload,
				 int count)
{
	for (const struct iovec *piece = payload; piece < payload + count; to += piece++->iov_len)
		if (unlikely(!(way == BULK_CORE_TO_CORE
				       ? guarded_copy(to, piece->iov_base, piece->iov_len)
				       : bulk_write(way, to, piece->iov_base, piece->iov_len))))
			return false;
	return true;
}

static NOINLINE bool commit_data(struct shm_link *shm, union shm_slot *slot,
				 const struct iovec *payload, int count)
{
	uint32_t length = shm->reserved_length;
	bool bulk = length >= BULK_MIN_BYTES;
	enum bulk_way way = bulk ? shm->tuner.way : BULK_CORE_TO_CORE;
	/* String copies are quickest between addresses that agree within a line. */
	uint8_t skew = bulk ? (uintptr_t)payload->iov_base & SHM_SKEW_MASK : 0;
	uint32_t skip = data_skip(shm);
	uint32_t start = shm->sent.data + skip;

	if (!gather(way, shm->mine->data + start % SHM_DATA_BYTES + skew, payload, count))
		return false;
	slot->placement =
		skew | (skip ? SHM_RESTART : 0) | (way == BULK_CORE_TO_CORE ? 0 : SHM_UNCACHED);
	shm->sent.data = start + data_span(skew, length);
	if (bulk && bulk_count(&shm->tuner, length))
		tune(shm);
	return true;
}

/*
 * A store to a slot waits for the peer's copy of that line to be invalidated, and a core overlaps
 * only the waits of stores that are close together. A prefetch leaves a shared line shared.
 */
static NOINLINE void claim_slots(struct shm_link *shm)
{
	uint32_t first = shm->sent.slot + SLOTS_CLAIMED;

	if (shm->room_end.slot - shm->sent.slot < 4 * SLOTS_CLAIMED)
		find_room(shm, 0);
	if (shm->room_end.slot - shm->sent.slot < 2 * SLOTS_CLAIMED)
		return;
	for (uint32_t position = first; position != first + SLOTS_CLAIMED; position++)
		shm_slot_at(shm->mine, position)->placement = 0;
}

static ALWAYS_INLINE void send_slot(struct shm_link *shm, union shm_slot *slot, uint8_t flags)
{
	uint32_t position = shm->sent.slot++;

	shm->told_ack = shm->recorded_ack;
	/* Release: pairs with shm_peek(). */
	atomic_store_explicit(&slot->lap, lap_of(position), memory_order_release);
	if (flags & PACKET_STREAMING && unlikely(shm->sent.slot % SLOTS_CLAIMED == 0))
		claim_slots(shm);
}

ALWAYS_INLINE bool shm_commit(struct link *link, const struct iovec *payload, int count)
{
	struct shm_link *shm = to_shm(link);
	union shm_slot *slot = shm_slot_at(shm->mine, shm->sent.slot);
	uint32_t header_size = packet_header_size(shm->reserved_flags);

	if (unlikely(fits_in_slot(header_size, shm->reserved_length)
			     ? !gather(BULK_CORE_TO_CORE, slot->bytes + header_size, payload, count)
			     : !commit_data(shm, slot, payload, count)))
		return false;
	send_slot(shm, slot, shm->reserved_flags);
	return true;
}

ALWAYS_INLINE bool shm_send_short(struct link *link, const struct packet *header,
				  const void *payload)
{
	struct shm_link *shm = to_shm(link);
	union shm_slot *slot = shm_slot_at(shm->mine, shm->sent.slot);
	uint32_t header_size = packet_header_size(header->flags);
	struct packet *packet = &slot->packet;

	if (!fits_in_slot(header_size, header->length) ||
	    unlikely(shm->sent.slot == shm->room_end.slot))
		return false;
	packet->ack = header->ack;
	packet->opcode = header->opcode;
	packet->flags = header->flags;
	packet->qp_type = header->qp_type;
	packet->sl = header->sl;
	packet->length = header->length;
	packet->dest_qpn = header->dest_qpn;
	packet->src_qpn = header->src_qpn;
	packet->psn = header->psn;
	packet->imm = header->imm;
	packet->remaining = header->remaining;
	if (header->flags & PACKET_EXTENDED) {
		packet->addr = header->addr;
		packet->rkey = header->rkey;
	}
	if (unlikely(!guarded_copy(slot->bytes + header_size, payload, header->length)))
		return false;
	send_slot(shm, slot, header->flags);
	return true;
}

ALWAYS_INLINE enum attention shm_peer_attention(struct link *link)
{
	return atomic_load_explicit(&to_shm(link)->theirs->attention, memory_order_relaxed);
}

static bool peer_is_looking(struct link *link)
{
	return shm_peer_attention(link) >= ATTENTION_SPINNING;
}

static void ring_socket(struct shm_link *shm)
{
	/* A full socket wakes the peer anyway, and the loop reports a closed one. */
	send_now(shm->socket.fd, "", 1);
	count(COUNT_WAKEUPS, 1);
}

static NOINLINE void wake_if_asleep(struct shm_link *shm)
{
	unsigned int asleep = ATTENTION_ASLEEP;

	/* Pairs with the fence in peers_set_attention(): it sees our stores, or we see it asleep.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	if (shm_peer_attention(&shm->link) == ATTENTION_ASLEEP &&
	    atomic_compare_exchange_strong(&shm->theirs->attention, &asleep, ATTENTION_WOKEN))
		ring_socket(shm);
}

ALWAYS_INLINE void shm_flush(struct link *link)
{
	if (unlikely(!peer_is_looking(link)))
		wake_if_asleep(to_shm(link));
}

static void nudge(struct link *link)
{
	if (shm_peer_attention(link) == ATTENTION_POLLED)
		ring_socket(to_shm(link));
	else
		shm_flush(link);
}

static COLD void abort_link(struct link *link)
{
	struct shm_link *shm = to_shm(link);

	if (!shm->aborted)
		uhca_error("process %d broke the protocol, and is cut off", shm->direct.peer_pid);
	shm->aborted = true;
	shutdown(shm->socket.fd, SHUT_RDWR);
}

ALWAYS_INLINE bool shm_peek(struct link *link, struct packet *packet)
{
	struct shm_link *shm = to_shm(link);
	union shm_slot *slot = shm_slot_at(shm->theirs, shm->received.slot);
	uint32_t header_size, placement, skip;

	/* Acquire: pairs with shm_commit(). */
	if (atomic_load_explicit(&slot->lap, memory_order_acquire) != lap_of(shm->received.slot) ||
	    unlikely(shm->aborted))
		return false;
	*packet = slot->packet;
	/* The compiler must use the copy from here on, and not go back to the slot. */
	atomic_signal_fence(memory_order_seq_cst);

	shm->reply_likely = !(packet->flags & PACKET_STREAMING);
	header_size = packet_header_size(packet->flags);
	if (fits_in_slot(header_size, packet->length)) {
		shm->payload = slot->bytes + header_size;
		shm->payload_span = 0;
		shm->payload_uncached = false;
		return true;
	}
	if (unlikely(packet->length > SHM_MAX_PAYLOAD)) {
		abort_link(link);
		return false;
	}
	placement = packet->link_private[offsetof(union shm_slot, placement)];
	skip = placement & SHM_RESTART ? rest_of_ring(shm->received.data) : 0;
	shm->payload = shm->theirs->data + (shm->received.data + skip) % SHM_DATA_BYTES +
		       (placement & SHM_SKEW_MASK);
	shm->payload_span = skip + data_span(placement & SHM_SKEW_MASK, packet->length);
	shm->payload_uncached = placement & SHM_UNCACHED;
	return true;
}

ALWAYS_INLINE bool shm_read(struct link *link, const struct iovec *to, int count)
{
	struct shm_link *shm = to_shm(link);
	const unsigned char *from = shm->payload;

	for (int i = 0; i < count; from += to[i++].iov_len)
		if (unlikely(!(shm->payload_uncached
				       ? bulk_read(to[i].iov_base, from, to[i].iov_len)
				       : guarded_copy(to[i].iov_base, from, to[i].iov_len))))
			return false;
	return true;
}

static NOINLINE void publish(struct shm_link *shm)
{
	/* Release: pairs with find_room() and shm_peer_ack(). */
	atomic_store_explicit(&shm->mine->slots_consumed, shm->received.slot, memory_order_release);
	atomic_store_explicit(&shm->mine->data_consumed, shm->received.data, memory_order_release);
	atomic_store_explicit(&shm->mine->announced_ack, shm->recorded_ack, memory_order_release);
	shm->announced = shm->received;
	shm->told_ack = shm->recorded_ack;
	shm_flush(&shm->link);
}

ALWAYS_INLINE void shm_consume(struct link *link)
{
	struct shm_link *shm = to_shm(link);

	shm->received.slot++;
	shm->received.data += shm->payload_span;
	if (shm->received.slot - shm->announced.slot >= ANNOUNCE_SLOTS ||
	    shm->received.data - shm->announced.data >= ANNOUNCE_BYTES)
		publish(shm);
}

ALWAYS_INLINE void shm_record_ack(struct link *link, uint16_t ack)
{
	struct shm_link *shm = to_shm(link);

	shm->recorded_ack = ack;
	/* Release: pairs with shm_peer_ack(). */
	atomic_store_explicit(&shm->mine->recorded_ack, ack, memory_order_release);
}

/* Room needs no announcing here: what shm_consume() keeps back is too little to block the peer. */
ALWAYS_INLINE void shm_announce(struct link *link, bool now)
{
	struct shm_link *shm = to_shm(link);

	/* Claiming the reply's slot now hides that wait behind the application's turn. */
	if (shm->reply_likely && shm->sent.slot != shm->room_end.slot)
		shm_slot_at(shm->mine, shm->sent.slot)->placement = 0;
	shm->reply_likely = false;
	if (shm->told_ack != shm->recorded_ack && (now || unlikely(!peer_is_looking(link))))
		publish(shm);
}

ALWAYS_INLINE uint16_t shm_peer_ack(struct link *link, bool recorded)
{
	struct shm_side *theirs = to_shm(link)->theirs;

	return atomic_load_explicit(recorded ? &theirs->recorded_ack : &theirs->announced_ack,
				    memory_order_acquire);
}

static void set_attention(struct link *link, enum attention attention)
{
	atomic_uint *shared = &to_shm(link)->mine->attention;

	/* A store that changes nothing would still take the line from the peer. */
	if (atomic_load_explicit(shared, memory_order_relaxed) != attention)
		atomic_store_explicit(shared, attention, memory_order_relaxed);
}

static void destroy(struct link *link)
{
	struct shm_link *shm = to_shm(link);

	wide_links -= shm->may_be_wide;
	watch_close(&shm->socket);
	munmap(shm->segment, sizeof(*shm->segment));
	free(shm);
}

const struct link_ops shm_link_ops = {
	.reserve = shm_reserve,
	.commit = shm_commit,
	.flush = shm_flush,
	.peek = shm_peek,
	.read = shm_read,
	.consume = shm_consume,
	.record_ack = shm_record_ack,
	.announce = shm_announce,
	.peer_ack = shm_peer_ack,
	.set_attention = set_attention,
	.peer_attention = shm_peer_attention,
	.nudge = nudge,
	.abort = abort_link,
	.destroy = destroy,
};

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct shm_link *shm = container_of(watch, struct shm_link, socket);
	char wake;

	if (events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR))
		link_broken(&shm->link);
	else
		recv(watch->fd, &wake, sizeof(wake), MSG_DONTWAIT);
}

int shm_create_memory(void)
{
	return sealed_create("uhca-link", sizeof(struct shm_segment));
}

int shm_link_open(int socket_fd, int memory_fd, bool caller, uint32_t route, pid_t peer_pid)
{
	struct shm_link *shm = calloc(1, sizeof(*shm));
	int error;

	if (shm)
		shm->segment = sealed_map(memory_fd, sizeof(*shm->segment));
	if (!shm || !shm->segment) {
		error = errno;
		close(socket_fd);
		free(shm);
		return error;
	}
	shm->mine = &shm->segment->side[!caller];
	shm->theirs = &shm->segment->side[caller];
	shm->direct = (struct direct_end){ .mine = &shm->mine->direct,
					   .theirs = &shm->theirs->direct,
					   .peer_pid = peer_pid };
	shm->link = (struct link){ .ops = &shm_link_ops,
				   .route = route,
				   .max_payload = SHM_MAX_PAYLOAD,
				   .direct = &shm->direct };

	error = watch_open(&shm->socket, socket_fd, EPOLLIN | EPOLLRDHUP, socket_ready);
	if (error) {
		destroy(&shm->link);
		return error;
	}
	return link_established(&shm->link);
}

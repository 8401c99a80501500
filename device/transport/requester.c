// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/transport/requester.h"

#include <string.h>

#include "device/counters.h"
#include "device/identity.h"
#include "device/transport/complete.h"
#include "device/transport/datagram.h"
#include "device/transport/direct.h"
#include "device/transport/group.h"
#include "device/transport/opcodes.h"
#include "device/uverbs/context.h"
#include "util/log.h"

/* Packets of reads that may await their response. They take none of the responder's resources. */
#define READ_PIPELINE 64

/* So many unanswered requests make a stream. */
#define STREAM_DEPTH 8

/* What became of an attempt to send the next packet. */
enum outcome {
	SENT,
	NO_ROOM,
	/* Until all that is in flight is answered. Anything odd waits for that, to keep the order.
	 */
	WAIT,
	STOPPED, /* the QP has failed or is paused */
};

void requester_block(struct qp *qp)
{
	struct requester *requester = &qp->requester;

	if (requester->blocked)
		return;
	requester->blocked = true;
	TAILQ_INSERT_TAIL(&requester->peer->blocked, qp, requester.blocked_entry);
}

static void unqueue(struct qp *qp)
{
	if (qp->requester.blocked)
		TAILQ_REMOVE(&qp->requester.peer->blocked, qp, requester.blocked_entry);
	qp->requester.blocked = false;
}

void requester_halt(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	struct peer *peer = requester->peer;

	if (requester->unanswered)
		for (uint16_t number = peer->answered; number != peer->sent; number++)
			if (peer->requests[number % PACKET_WINDOW].qp == qp)
				peer->requests[number % PACKET_WINDOW].qp = NULL;
	unqueue(qp);
	timer_stop(&qp->timer);
	requester->next = requester->done;
	requester->psn = (requester->psn - requester->unanswered) & PSN_MASK;
	requester->unanswered = 0;
	requester->awaited = 0;
	requester->paused = false;
}

COLD void requester_fail(struct qp *qp, enum ibv_wc_status status)
{
	uhca_explain("QP 0x%x: a send request ends in: %s", qp->qpn, ibv_wc_status_str(status));
	requester_halt(qp);
	complete_send(qp, status);
	if (qp_type_is_reliable(qp->type)) {
		qp_fail(qp);
	} else {
		qp_set_state(qp, IBV_QPS_SQE);
		qp_flush(qp);
	}
}

static COLD enum outcome fail_in_turn(struct qp *qp, enum ibv_wc_status status)
{
	if (qp->requester.unanswered)
		return WAIT;
	requester_fail(qp, status);
	return STOPPED;
}

/* For a request that needs no answer, on a QP that awaits none. */
static NOINLINE enum outcome finish(struct qp *qp)
{
	complete_send(qp, IBV_WC_SUCCESS);
	qp->requester.next = qp->requester.done;
	return SENT;
}

static NOINLINE enum outcome run_local(struct qp *qp, const struct uhca_send_wqe *wqe)
{
	if (qp->requester.unanswered)
		return WAIT;
	if (wqe->opcode == IBV_WR_BIND_MW ? window_bind(qp, wqe)
					  : window_invalidate(qp->pd, qp->qpn, wqe->imm))
		return finish(qp);
	return fail_in_turn(qp, IBV_WC_MW_BIND_ERR);
}

/* Nobody is at that address, which only a reliable QP finds out. */
static COLD enum outcome send_into_void(struct qp *qp)
{
	count(COUNT_DROPPED_PACKETS, 1);
	if (!qp_type_is_reliable(qp->type))
		return finish(qp);
	requester_time_out(qp);
	return STOPPED;
}

static bool choose_peer(struct qp *qp, uint32_t route)
{
	struct requester *requester = &qp->requester;

	if (unlikely(!requester->peer || requester->peer->link->route != route))
		requester->peer = peer_for(route);
	return requester->peer;
}

static ALWAYS_INLINE int gather(const struct qp *qp, const struct uhca_send_wqe *wqe,
				uint32_t access, uint32_t length, struct iovec *pieces)
{
	uint32_t offset = qp->requester.next.offset;

	if (wqe->flags & IBV_SEND_INLINE) {
		*pieces = (struct iovec){ (char *)wqe->sge + offset, length };
		return 1;
	}
	return key_resolve_list((struct key_use){ qp->pd, qp->qpn, ACCESS_LOCAL | access },
				wqe->sge, wqe->num_sge, offset, length, pieces);
}

static inline uint8_t packet_flags(const struct peer *peer, const struct uhca_send_wqe *wqe,
				   uint8_t flags)
{
	return flags | (wqe->flags & IBV_SEND_SOLICITED ? PACKET_SOLICITED : 0) |
	       (peer_unanswered(peer) >= STREAM_DEPTH ? PACKET_STREAMING : 0);
}

/* Returns NULL if there is no room. Sets all of the short header but `imm` and `remaining`. */
static ALWAYS_INLINE struct packet *begin_packet(struct qp *qp, const struct uhca_send_wqe *wqe,
						 uint8_t flags, uint32_t length)
{
	struct peer *peer = qp->requester.peer;
	struct packet *packet;

	flags = packet_flags(peer, wqe, flags);
	packet = link_call(reserve, peer->link, flags, length);
	if (unlikely(!packet))
		return NULL;
	packet->ack = peer->ack;
	packet->opcode = wqe->opcode;
	packet->flags = flags;
	packet->qp_type = qp->type;
	packet->sl = qp->attr.dest.sl;
	packet->length = length;
	packet->dest_qpn = qp->attr.dest_qp_num;
	packet->src_qpn = qp->qpn;
	packet->psn = qp->requester.psn;
	return packet;
}

static ALWAYS_INLINE enum outcome end_packet(struct qp *qp, const struct iovec *pieces, int count)
{
	if (unlikely(!link_call(commit, qp->requester.peer->link, pieces, count))) {
		uhca_explain("QP 0x%x: a send buffer is registered but no longer readable",
			     qp->qpn);
		return fail_in_turn(qp, IBV_WC_LOC_PROT_ERR);
	}
	qp->requester.psn = (qp->requester.psn + 1) & PSN_MASK;
	return SENT;
}

/* To a QP at the requester's peer. `pieces` start with the GRH, if there is one. */
static inline enum outcome copy_datagram(struct qp *qp, const struct uhca_send_wqe *wqe,
					 const struct ah *ah, uint32_t dest_qpn,
					 const struct iovec *pieces, int count)
{
	bool global = ah->attr.is_global;
	uint8_t flags =
		PACKET_FIRST | (global ? PACKET_GRH : 0) | (ah->group ? PACKET_EXTENDED : 0);
	struct packet *packet =
		begin_packet(qp, wqe, flags, wqe->length + global * sizeof(struct ibv_grh));

	if (!packet)
		return NO_ROOM;
	packet->sl = ah->attr.sl;
	packet->dest_qpn = dest_qpn;
	packet->imm = wqe->imm;
	packet->qkey = wqe->ud.qkey & QKEY_USE_OWN ? qp->attr.qkey : wqe->ud.qkey;
	if (ah->group)
		packet->addr = group_id(ah->group);
	if (end_packet(qp, pieces, count) != SENT)
		return STOPPED;
	/* The next packet may go elsewhere. */
	link_call(flush, qp->requester.peer->link);
	return SENT;
}

static NOINLINE enum outcome multicast(struct qp *qp, const struct uhca_send_wqe *wqe,
				       const struct ah *ah, const struct iovec *pieces, int count)
{
	struct requester *requester = &qp->requester;
	uint32_t place =
		requester->fanout.wqe == requester->next.wqe ? requester->fanout.offset : 0;

	requester->fanout.offset = 0;
	for (uint32_t qpn; (qpn = group_next_qp(ah->group, &place)); place++) {
		enum outcome outcome;

		choose_peer(qp, route_to(identity_lid(), qpn));
		outcome = copy_datagram(qp, wqe, ah, qpn, pieces, count);
		if (outcome == NO_ROOM)
			requester->fanout = (struct send_position){ requester->next.wqe, place };
		if (outcome != SENT)
			return outcome;
	}
	return finish(qp);
}

static NOINLINE enum outcome send_datagram(struct qp *qp, const struct uhca_send_wqe *wqe)
{
	const struct ah *ah =
		(const struct ah *)object_find(qp->object.context, OBJECT_AH, wqe->ud.ah);
	struct iovec pieces[1 + UHCA_MAX_SGE];
	uint32_t dest_qpn = wqe->ud.qpn & (IDMAP_IDS - 1);
	enum outcome outcome;
	struct ibv_grh grh;
	bool global;
	int count;

	if (unlikely(!ah || ah->pd != qp->pd)) {
		uhca_explain("QP 0x%x: the address handle is destroyed or of another PD", qp->qpn);
		return fail_in_turn(qp, IBV_WC_LOC_QP_OP_ERR);
	}
	if (unlikely(wqe->length > UHCA_MTU)) {
		uhca_explain("QP 0x%x: a datagram of %u bytes exceeds the MTU of %u", qp->qpn,
			     wqe->length, UHCA_MTU);
		return fail_in_turn(qp, IBV_WC_LOC_LEN_ERR);
	}
	global = ah->attr.is_global;
	count = gather(qp, wqe, 0, wqe->length, pieces + global);
	if (unlikely(count < 0))
		return fail_in_turn(qp, IBV_WC_LOC_PROT_ERR);
	if (global) {
		if (ah->group ? dest_qpn != MULTICAST_QPN
			      : !gid_is_at(ah->attr.grh.dgid, ah->attr.dlid))
			return send_into_void(qp);
		grh = make_grh(&ah->attr.grh, wqe->length);
		pieces[0] = (struct iovec){ &grh, sizeof(grh) };
	}
	if (ah->group)
		return multicast(qp, wqe, ah, pieces, count + global);
	if (!choose_peer(qp, route_to(ah->attr.dlid, dest_qpn)))
		return send_into_void(qp);
	outcome = copy_datagram(qp, wqe, ah, dest_qpn, pieces, count + global);
	return outcome == SENT ? finish(qp) : outcome;
}

static NOINLINE enum direct_result try_direct(struct qp *qp, const struct uhca_send_wqe *wqe)
{
	uint32_t access = wqe->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
	struct iovec pieces[UHCA_MAX_SGE];
	enum direct_result result;
	int pieces_count;

	if ((wqe->opcode != IBV_WR_RDMA_WRITE && wqe->opcode != IBV_WR_RDMA_READ) ||
	    qp->type != IBV_QPT_RC || !wqe->length || wqe->length > DIRECT_MAX_BYTES)
		return DIRECT_DECLINED;
	pieces_count = gather(qp, wqe, access, wqe->length, pieces);
	if (pieces_count < 0)
		return DIRECT_DECLINED;
	result = direct_access(qp, wqe, pieces, pieces_count);
	count(COUNT_DIRECT_MESSAGES, result == DIRECT_DONE);
	return result;
}

static ALWAYS_INLINE bool must_await_responses(const struct qp *qp, const struct uhca_send_wqe *wqe,
					       uint8_t traits)
{
	uint32_t awaited = qp->requester.awaited;

	if (likely(!awaited))
		return false;
	if (wqe->flags & IBV_SEND_FENCE && !qp->requester.next.offset)
		return true;
	if (traits & OP_ATOMIC)
		return awaited >= qp->attr.max_rd_atomic;
	return traits & OP_READ && awaited >= READ_PIPELINE;
}

static inline void await_answer(struct qp *qp, struct peer *peer, uint8_t traits, uint32_t length)
{
	peer->requests[peer->sent++ % PACKET_WINDOW] = (struct request){ qp, length, traits };
	qp->requester.unanswered++;
	qp->requester.awaited += !!(traits & OP_RESPONSE);
}

/* An XRC request goes to the process that has its SRQ. False while another still owes answers. */
static bool turn_to_srq(struct qp *qp, uint32_t srqn)
{
	struct requester *requester = &qp->requester;

	if (!requester->peer || requester->peer->link->route == route_to(qp->attr.dest.dlid, srqn))
		return true;
	if (!requester->unanswered)
		requester->peer = NULL;
	return !requester->peer;
}

/* Moves on past a packet that stood for `length` bytes of its message. */
static ALWAYS_INLINE void advance(struct qp *qp, const struct uhca_send_wqe *wqe, uint8_t traits,
				  uint32_t length)
{
	struct requester *requester = &qp->requester;
	struct peer *peer = requester->peer;
	bool last = requester->next.offset + length == wqe->length;

	if (last)
		requester->next = (struct send_position){ requester->next.wqe + 1, 0 };
	else
		requester->next.offset += length;

	if (likely(qp_type_is_reliable(qp->type)))
		await_answer(qp, peer, traits, length);
	else if (last)
		finish(qp);
}

static enum outcome send_connected(struct qp *qp, const struct uhca_send_wqe *wqe, uint8_t traits)
{
	struct requester *requester = &qp->requester;
	uint32_t offset = requester->next.offset;
	bool xrc = qp->type == IBV_QPT_XRC_SEND;
	uint8_t flags = (offset ? 0 : PACKET_FIRST) | (xrc ? PACKET_EXTENDED : 0);
	struct iovec pieces[UHCA_MAX_SGE];
	uint32_t length, payload;
	struct packet *packet;
	enum outcome outcome;
	int count = 0;

	if (unlikely(wqe->length > UHCA_MAX_MESSAGE ||
		     (traits & OP_WORD && wqe->length != sizeof(uint64_t)))) {
		uhca_explain("QP 0x%x: this opcode cannot move %u bytes", qp->qpn, wqe->length);
		return fail_in_turn(qp, IBV_WC_LOC_LEN_ERR);
	}
	if (must_await_responses(qp, wqe, traits) || (unlikely(xrc) && !turn_to_srq(qp, wqe->srqn)))
		return WAIT;
	if (unlikely(!requester->peer) &&
	    ((qp->attr.dest.is_global && !gid_is_at(qp->attr.dest.dgid, qp->attr.dest.dlid)) ||
	     !choose_peer(qp,
			  route_to(qp->attr.dest.dlid, xrc ? wqe->srqn : qp->attr.dest_qp_num))))
		return gather(qp, wqe, 0, wqe->length - offset, pieces) < 0
			       ? fail_in_turn(qp, IBV_WC_LOC_PROT_ERR)
			       : send_into_void(qp);
	if (unlikely(peer_unanswered(requester->peer) == PACKET_WINDOW))
		return NO_ROOM;

	if (traits & OP_ONE_SIDED) {
		flags |= PACKET_EXTENDED;
		if (!requester->unanswered && !offset) {
			enum direct_result result = try_direct(qp, wqe);

			if (result == DIRECT_DONE)
				return finish(qp);
			if (result == DIRECT_NO_GRANT)
				flags |= PACKET_WANTS_GRANT;
		}
	}

	length = MIN(wqe->length - offset, requester->peer->link->max_payload);
	if (likely(!(traits & OP_RESPONSE))) {
		payload = length;
		count = gather(qp, wqe, 0, length, pieces);
		if (unlikely(count < 0))
			return fail_in_turn(qp, IBV_WC_LOC_PROT_ERR);
	} else if (traits & OP_ATOMIC) {
		payload = 2 * sizeof(uint64_t);
		pieces[count++] = (struct iovec){ (void *)&wqe->rdma.compare_add, payload };
	} else {
		payload = 0;
	}

	packet = begin_packet(qp, wqe, flags, payload);
	if (unlikely(!packet))
		return NO_ROOM;
	packet->imm = traits & OP_READ ? length : wqe->imm;
	packet->remaining = wqe->length - offset;
	if (flags & PACKET_EXTENDED) {
		packet->addr = wqe->rdma.addr + offset;
		packet->rkey = wqe->rdma.rkey;
		packet->srqn = wqe->srqn;
	}
	outcome = end_packet(qp, pieces, count);
	if (likely(outcome == SENT))
		advance(qp, wqe, traits, length);
	return outcome;
}

static NOINLINE enum outcome send_any(struct qp *qp, const struct uhca_send_wqe *wqe)
{
	uint8_t traits = opcode_info(wqe->opcode).traits;

	if (unlikely(!traits))
		return fail_in_turn(qp, IBV_WC_LOC_QP_OP_ERR);
	if (unlikely(traits & OP_LOCAL))
		return run_local(qp, wqe);
	return qp->type == IBV_QPT_UD ? send_datagram(qp, wqe) : send_connected(qp, wqe, traits);
}

/*
 * A shortcut for what sets the message rate: a few bytes in one piece, on RC, to this host, with
 * nothing to wait for. It changes nothing unless it succeeds, and leaves all errors to send_any().
 */
static ALWAYS_INLINE bool send_short(struct qp *qp, const struct uhca_send_wqe *wqe, uint8_t traits)
{
	struct requester *requester = &qp->requester;
	struct peer *peer = requester->peer;
	const void *payload = wqe->sge;
	uint32_t length = wqe->length;

	if (unlikely(qp->type != IBV_QPT_RC || !peer || peer->link->ops != &shm_link_ops ||
		     length > 2 * UHCA_CACHE_LINE || requester->awaited ||
		     peer_unanswered(peer) == PACKET_WINDOW ||
		     (traits & OP_WRITE && !requester->unanswered)))
		return false;
	if (!(wqe->flags & IBV_SEND_INLINE)) {
		payload = wqe->num_sge == 1
				  ? key_peek((struct key_use){ qp->pd, qp->qpn, ACCESS_LOCAL },
					     wqe->sge->lkey, wqe->sge->addr, length)
				  : NULL;
		if (unlikely(!payload))
			return false;
	}
	if (!shm_send_short(peer->link,
			    &(struct packet){ .ack = peer->ack,
					      .opcode = wqe->opcode,
					      .flags = packet_flags(peer, wqe, PACKET_FIRST) |
						       (traits & OP_WRITE ? PACKET_EXTENDED : 0),
					      .qp_type = IBV_QPT_RC,
					      .sl = qp->attr.dest.sl,
					      .length = length,
					      .dest_qpn = qp->attr.dest_qp_num,
					      .src_qpn = qp->qpn,
					      .psn = requester->psn,
					      .imm = wqe->imm,
					      .remaining = length,
					      .addr = wqe->rdma.addr,
					      .rkey = wqe->rdma.rkey },
			    payload))
		return false;
	requester->psn = (requester->psn + 1) & PSN_MASK;
	requester->next.wqe++;
	await_answer(qp, peer, traits, length);
	return true;
}

static ALWAYS_INLINE enum outcome send_next(struct qp *qp)
{
	const struct uhca_send_wqe *wqe =
		uhca_ring_entry(qp->requester.ring, qp->requester.next.wqe);

	if (likely(wqe->opcode == IBV_WR_SEND || wqe->opcode == IBV_WR_SEND_WITH_IMM)
		    ? send_short(qp, wqe, OP_SEND)
		    : wqe->opcode <= IBV_WR_RDMA_WRITE_WITH_IMM && send_short(qp, wqe, OP_WRITE))
		return SENT;
	return send_any(qp, wqe);
}

/* True if it got anywhere. */
static ALWAYS_INLINE bool send_posted(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	uint32_t end =
		likely(qp->attr.qp_state == IBV_QPS_RTS)
			? atomic_load_explicit(&requester->ring->producer, memory_order_acquire)
			: requester->drain_end;
	enum outcome outcome = SENT;
	bool sent = false;

	while (requester->next.wqe != end && (outcome = send_next(qp)) == SENT)
		sent = true;
	if (outcome == NO_ROOM)
		requester_block(qp);
	if (likely(requester->peer)) {
		if (sent)
			link_call(flush, requester->peer->link);
		if (sent || !requester->peer->hot)
			peer_heat(requester->peer);
	}
	requester_check_drained(qp);
	return sent;
}

ALWAYS_INLINE void requester_run(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	uint8_t state = qp->attr.qp_state;

	if (unlikely(state != IBV_QPS_RTS && state != IBV_QPS_SQD)) {
		if (state == IBV_QPS_ERR || state == IBV_QPS_SQE)
			qp_flush(qp);
		return;
	}
	if (unlikely(requester->paused || requester->blocked))
		return;
	/* Small packets must not keep taking the room that a large one is waiting for. */
	if (requester->peer && unlikely(!TAILQ_EMPTY(&requester->peer->blocked)) &&
	    qp->type != IBV_QPT_UD)
		requester_block(qp);
	else
		send_posted(qp);
}

bool requester_unblock(struct peer *peer)
{
	bool worked = false;
	struct qp *qp;

	while ((qp = TAILQ_FIRST(&peer->blocked))) {
		bool sent;

		unqueue(qp);
		sent = send_posted(qp);
		worked |= sent;
		if (!qp->requester.blocked || qp->requester.peer != peer)
			continue;
		/* The link is full. A QP that got nothing keeps its place. */
		if (!sent) {
			TAILQ_REMOVE(&peer->blocked, qp, requester.blocked_entry);
			TAILQ_INSERT_HEAD(&peer->blocked, qp, requester.blocked_entry);
		}
		break;
	}
	return worked;
}

void requester_drain(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	bool started = requester->next.offset || requester->paused;

	requester->drain_end = requester->next.wqe + started;
}

ALWAYS_INLINE void requester_check_drained(struct qp *qp)
{
	if (likely(!qp->notify_drained) || qp->attr.qp_state != IBV_QPS_SQD ||
	    requester_is_draining(qp))
		return;
	qp->notify_drained = false;
	raise_async_event(&qp->object, IBV_EVENT_SQ_DRAINED);
}

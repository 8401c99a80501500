// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/transport/responder.h"

#include "device/transport/arrival.h"
#include "device/transport/complete.h"
#include "device/transport/xrc.h"
#include "device/uverbs/context.h"
#include "device/uverbs/numbers.h"
#include "util/log.h"

void responder_fail(struct qp *qp, enum nak nak)
{
	raise_async_event(&qp->object,
			  nak == NAK_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	qp_fail(qp);
}

COLD void send_nak(struct peer *peer, const struct packet *packet, enum nak nak, uint32_t rnr_timer)
{
	if (qp_type_is_reliable(packet->qp_type))
		reply_with(peer,
			   (struct reply){ .kind = REPLY_NAK, .nak = nak, .length = rnr_timer });
}

COLD void drop(struct peer *peer, const struct packet *packet)
{
	count(COUNT_DROPPED_PACKETS, 1);
	send_nak(peer, packet, NAK_DROPPED, 0);
}

COLD void reject(const struct arrival *arrival, enum nak nak)
{
	if (qp_type_is_reliable(arrival->qp->type)) {
		send_nak(arrival->peer, arrival->packet, nak, 0);
		responder_fail(arrival->qp, nak);
	} else {
		arrival->qp->responder.offset = 0;
		drop(arrival->peer, arrival->packet);
	}
}

/* False if the packet was dealt with here. */
static COLD bool resynchronize(const struct arrival *arrival)
{
	struct responder *responder = &arrival->qp->responder;
	const struct packet *packet = arrival->packet;

	if (arrival->qp->type == IBV_QPT_UC && packet->flags & PACKET_FIRST) {
		responder->offset = 0;
		return true;
	}
	if (arrival->qp->type == IBV_QPT_UC)
		reject(arrival, NAK_DROPPED);
	else if (packet->psn == responder->psn)
		reject(arrival, NAK_INVALID_REQUEST);
	else if (((responder->psn - packet->psn) & PSN_MASK) <= responder->history)
		serve_repeat(arrival);
	else
		drop(arrival->peer, packet);
	return false;
}

/* Whether a requester of ours could have made this packet. */
static ALWAYS_INLINE bool is_well_formed(const struct arrival *arrival)
{
	const struct packet *packet = arrival->packet;
	uint8_t traits = arrival->info.traits;

	if (likely(traits & OP_SEND))
		return packet->length <= packet->remaining;
	if (!(traits & OP_ONE_SIDED) || !(packet->flags & PACKET_EXTENDED) ||
	    (traits & OP_WORD && packet->remaining != sizeof(uint64_t)))
		return false;
	if (traits & OP_WRITE)
		return packet->length <= packet->remaining;
	if (!qp_type_is_reliable(packet->qp_type))
		return false;
	if (traits & OP_ATOMIC)
		return packet->length == 2 * sizeof(uint64_t);
	return packet->imm <= MIN(packet->remaining, arrival->peer->link->max_payload);
}

static inline bool is_listening(const struct qp *qp, const struct packet *packet)
{
	return qp && qp->type == packet->qp_type && qp->attr.qp_state >= IBV_QPS_RTR &&
	       qp->attr.qp_state < IBV_QPS_ERR;
}

bool responder_hears(const struct qp *qp, const struct peer *peer, const struct packet *packet)
{
	return is_listening(qp, packet) &&
	       (qp->type == IBV_QPT_UD || is_connected_to(qp, peer->link, packet));
}

/* Once for a run of packets, which would bury the cause of the QP's failure. */
static COLD void explain_drop(const struct packet *packet)
{
	static uint32_t src_qpn, dest_qpn;

	if (packet->src_qpn == src_qpn && packet->dest_qpn == dest_qpn)
		return;
	src_qpn = packet->src_qpn;
	dest_qpn = packet->dest_qpn;
	uhca_explain(
		"dropping packets from QP 0x%x: QP 0x%x is gone, not ready to receive, or not its peer",
		src_qpn, dest_qpn);
}

NOINLINE bool responder_serve_at(struct qp *qp, struct peer *peer, const struct packet *packet,
				 bool may_defer)
{
	const struct arrival *arrival =
		&(struct arrival){ peer, packet, qp, opcode_info(packet->opcode), may_defer };

	if (unlikely(!responder_hears(qp, peer, packet))) {
		explain_drop(packet);
		drop(peer, packet);
		return true;
	}
	if (qp->type == IBV_QPT_UD)
		return serve_datagram(arrival);
	if (unlikely(!is_well_formed(arrival))) {
		reject(arrival, NAK_INVALID_REQUEST);
		return true;
	}
	if (unlikely(!is_in_sequence(&qp->responder, packet)) && !resynchronize(arrival))
		return true;
	if (qp->attr.qp_state == IBV_QPS_RTR && unlikely(!qp->responder.announced)) {
		qp->responder.announced = true;
		raise_async_event(&qp->object, IBV_EVENT_COMM_EST);
	}

	if (likely(arrival->info.traits & OP_SEND))
		return serve_send(arrival);
	if (arrival->info.traits & OP_WRITE)
		return serve_write(arrival);
	if (arrival->info.traits & OP_READ)
		serve_read(arrival, false);
	else
		serve_atomic(arrival);
	return true;
}

ALWAYS_INLINE bool responder_serve(struct peer *peer, const struct packet *packet, bool may_defer)
{
	if (unlikely(packet->qp_type == IBV_QPT_XRC_SEND))
		return xrc_serve(peer, packet, may_defer);
	return responder_serve_at(qp_by_number(packet->dest_qpn), peer, packet, may_defer);
}

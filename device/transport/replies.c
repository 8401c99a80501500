// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/transport/replies.h"

#include "device/transport/responder.h"
#include "device/transport/xrc.h"
#include "device/uverbs/numbers.h"
#include "util/log.h"

static struct qp *responder_of(const struct reply *reply)
{
	struct qp *qp = qp_by_number(reply->qpn);

	return likely(qp) ? qp : xrc_shadow(reply->qpn);
}

/* Turns a read that cannot be served any more into its NAK. */
static void fail_read(struct reply *reply)
{
	struct qp *qp = responder_of(reply);

	reply->kind = REPLY_NAK;
	reply->nak = qp ? NAK_ACCESS : NAK_DROPPED;
	if (qp && qp->attr.qp_state != IBV_QPS_RESET && qp->attr.qp_state != IBV_QPS_ERR)
		responder_fail(qp, NAK_ACCESS);
}

static bool find_data(const struct reply *reply, struct iovec *data)
{
	struct key_use use = { reply->pd, reply->qpn, IBV_ACCESS_REMOTE_READ };
	const struct qp *qp = responder_of(reply);
	const struct region *region;

	if (!qp || qp->attr.qp_state == IBV_QPS_RESET)
		return false;
	region = key_resolve(use, reply->rkey, reply->value, reply->length);
	if (region)
		*data = (struct iovec){ region_address(region, reply->value), reply->length };
	return region;
}

/* False if there is no room. */
static bool send_reply(struct link *link, struct reply *reply)
{
	for (;;) {
		uint32_t length = reply->kind == REPLY_NAK ? 0 : reply->length;
		struct packet *packet = link_call(reserve, link, 0, length);
		struct iovec data = { &reply->value, length };

		if (!packet)
			return false;
		if (reply->kind == REPLY_READ && !find_data(reply, &data)) {
			fail_read(reply);
			continue;
		}
		packet->ack = reply->request;
		packet->opcode = reply->kind == REPLY_NAK ? PACKET_NAK : PACKET_RESPONSE;
		packet->flags = 0;
		packet->length = length;
		packet->imm = reply->nak;
		packet->remaining = reply->length;
		if (link_call(commit, link, &data, !!length))
			return true;
		uhca_explain(
			"QP 0x%x: a peer read registered memory at %p that is no longer readable",
			reply->qpn, data.iov_base);
		fail_read(reply);
	}
}

bool replies_send(struct peer *peer)
{
	uint16_t waiting = peer->replies;

	while (peer->replies &&
	       send_reply(peer->link, &peer->reply[peer->first_reply % PACKET_WINDOW])) {
		peer->first_reply++;
		if (--peer->replies) {
			peer->ack = peer->reply[peer->first_reply % PACKET_WINDOW].request;
		} else {
			peer->ack = peer->received;
			peer->first_reply = 0;
		}
		link_call(record_ack, peer->link, peer->ack);
	}
	if (peer->replies == waiting)
		return false;
	link_call(flush, peer->link);
	return true;
}

void reply_with(struct peer *peer, struct reply reply)
{
	if (unlikely(peer->replies == PACKET_WINDOW)) {
		peer->link->ops->abort(peer->link);
		return;
	}
	reply.request = peer->received++;
	peer->reply[(peer->first_reply + peer->replies++) % PACKET_WINDOW] = reply;
	if (peer->replies == 1)
		replies_send(peer);
}

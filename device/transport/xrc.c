// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/transport/xrc.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/link/local.h"
#include "device/link/segment.h"
#include "device/transport/complete.h"
#include "device/transport/replies.h"
#include "device/transport/responder.h"
#include "device/uverbs/context.h"
#include "device/uverbs/numbers.h"
#include "util/log.h"

#define CLAIM_LOCK BLOCK_NUMBERS

enum domain_file {
	FILE_BELL = SEGMENT_EXTRA, /* an eventfd that nobody reads: a context has changed */
	FILE_BLOCK,
	DOMAIN_FILES,
};

/* Changed in one step, so a process that dies at any point leaves a whole context. */
struct status {
	uint32_t version; /* of the attributes */
	uint16_t life;	  /* counts creations and resets */
	uint8_t state;
	uint8_t events; /* raised in this life, a bit for each of `shared_events` */
};

struct shared_qp {
	_Alignas(UHCA_CACHE_LINE) _Atomic struct status status;
	_Atomic uint32_t psn;
	/* A writer fills the one that `version` does not select. */
	struct ib_uverbs_query_qp_resp attr[2];
};

struct shared_domain {
	uint32_t block;
	uint32_t next_place;
	struct shared_qp qps[BLOCK_NUMBERS];
};

struct xrc_domain {
	struct segment segment;
	struct idmap targets; /* by place */
};

/* A receive QP as this process knows it. Kept until the process leaves the domain. */
struct xrc_target {
	struct qp shadow;
	struct xrc_domain *domain;
	struct shared_qp *shared;
	struct status seen;
	LIST_HEAD(, qp) handles;
};

static const enum ibv_event_type shared_events[] = { IBV_EVENT_COMM_EST, IBV_EVENT_QP_REQ_ERR,
						     IBV_EVENT_QP_ACCESS_ERR };

static struct {
	struct idmap srqs;
} xrc;

const struct device_part xrc_part = { NULL, NULL, &xrc, sizeof(xrc) };

static struct shared_domain *shared_of(const struct xrc_domain *domain)
{
	return domain->segment.memory;
}

static uint32_t place_of(uint32_t qpn)
{
	return qpn % BLOCK_NUMBERS;
}

static bool is_open(struct xrc_domain *domain, uint32_t place)
{
	const struct xrc_target *target = idmap_get(&domain->targets, place);

	return (target && !LIST_EMPTY(&target->handles)) ||
	       segment_claimed_by_others(&domain->segment, place);
}

static void ring_bell(struct xrc_domain *domain)
{
	/* Not write(), which is a cancellation point. */
	syscall(SYS_write, domain->segment.files[FILE_BELL].fd, &(uint64_t){ 1 }, sizeof(uint64_t));
}

/* Gives the SRQ back the request of a message that will not be finished. */
static void break_off_message(struct qp *shadow)
{
	if (shadow->responder.holds_receive)
		complete_receive_error(shadow, IBV_WC_WR_FLUSH_ERR);
}

static void follow_context(struct xrc_target *target)
{
	struct shared_qp *shared = target->shared;
	struct qp *shadow = &target->shadow;
	struct status status = shared->status;
	struct qp *handle;
	uint8_t events;

	while (status.version != target->seen.version) {
		target->seen.version = status.version;
		shadow->attr = shared->attr[status.version % 2];
		/* The copy is whole if the version has stayed. Pairs with publish(). */
		atomic_thread_fence(memory_order_acquire);
		status = shared->status;
	}
	if (status.life != target->seen.life) {
		break_off_message(shadow);
		shadow->responder = (struct responder){ 0 };
		target->seen.events = 0;
	}
	shadow->attr.qp_state = status.state;
	if (status.state == IBV_QPS_ERR)
		break_off_message(shadow);

	events = status.events & ~target->seen.events;
	for (size_t i = 0; events >> i && i < ARRAY_SIZE(shared_events); i++)
		if (events >> i & 1)
			LIST_FOREACH(handle, &target->handles, xrc.entry)
				raise_async_event(&handle->object, shared_events[i]);
	target->seen = status;
}

static void bell_rang(struct watch *watch, uint32_t events)
{
	struct xrc_domain *domain =
		container_of(watch, struct xrc_domain, segment.files[FILE_BELL]);
	struct xrc_target *target;

	idmap_foreach(&domain->targets, place, target) {
		follow_context(target);
		if (target->shadow.responder.holds_receive && !is_open(domain, place))
			break_off_message(&target->shadow);
	}
}

static int furnish(void *memory, int fds[NAME_FDS_MAX])
{
	struct shared_domain *shared = memory;

	fds[FILE_BELL] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fds[FILE_BELL] >= 0)
		fds[FILE_BLOCK] = local_reserve_block(&shared->block);
	return fds[FILE_BLOCK] < 0 ? errno : 0;
}

static const struct segment_kind domain_kind = {
	.name = "XRC domain",
	.limit = UHCA_MAX_XRC_DOMAINS,
	.private_size = sizeof(struct xrc_domain),
	.shared_size = sizeof(struct shared_domain),
	.files = DOMAIN_FILES,
	.furnish = furnish,
	.ready = { [FILE_BELL] = bell_rang },
};

int xrc_domain_join(const char *name, int flags, struct xrc_domain **domain)
{
	struct segment *segment;
	int error = segment_join(&domain_kind, name, flags, &segment);

	if (!error)
		*domain = container_of(segment, struct xrc_domain, segment);
	return error;
}

void xrc_domain_leave(struct xrc_domain *domain)
{
	struct xrc_target *target;

	if (domain->segment.users == 1) {
		idmap_foreach(&domain->targets, place, target) {
			idmap_remove(&domain->targets, place);
			free(target);
		}
	}
	segment_leave(&domain->segment);
}

int xrc_lock(struct xrc_domain *domain)
{
	return segment_await_claim(&domain->segment, CLAIM_LOCK);
}

void xrc_unlock(struct xrc_domain *domain)
{
	segment_unclaim(&domain->segment, CLAIM_LOCK);
}

/* Points the shadow at the SRQ that a request names, which also decides whose memory it reaches. */
static void use_srq(struct qp *shadow, struct srq *srq)
{
	shadow->srq = srq;
	shadow->srqn = srq ? srq->srqn : 0;
	shadow->pd = srq ? srq->pd : NULL;
	shadow->recv_cq = srq ? srq->cq : NULL;
	shadow->object.context = srq ? srq->object.context : NULL;
}

int xrc_srq_add(struct srq *srq)
{
	return number_take(&xrc.srqs, srq, &srq->srqn);
}

void xrc_srq_remove(struct srq *srq)
{
	struct xrc_target *target;

	idmap_remove(&xrc.srqs, srq->srqn);
	idmap_foreach(&srq->xrcd->domain->targets, place, target) {
		if (target->shadow.srq != srq)
			continue;
		target->shadow.responder.holds_receive = false;
		use_srq(&target->shadow, NULL);
	}
}

/* NULL if out of memory. */
static struct xrc_target *target_at(struct xrc_domain *domain, uint32_t place)
{
	struct xrc_target *target = idmap_get(&domain->targets, place);

	if (target)
		return target;
	target = calloc(1, sizeof(*target));
	if (!target || idmap_set(&domain->targets, place, target)) {
		free(target);
		return NULL;
	}
	target->domain = domain;
	target->shared = &shared_of(domain)->qps[place];
	target->shadow.object.type = OBJECT_QP;
	target->shadow.qpn = shared_of(domain)->block << BLOCK_SHIFT | place;
	/* The responder serves packets of its QP's own type. */
	target->shadow.type = IBV_QPT_XRC_SEND;
	return target;
}

static int add_handle(struct qp *handle, uint32_t place)
{
	struct xrc_domain *domain = handle->xrc.xrcd->domain;
	struct xrc_target *target = target_at(domain, place);
	int error = target ? segment_claim(&domain->segment, place, false) : ENOMEM;

	if (error)
		return error;
	follow_context(target);
	LIST_INSERT_HEAD(&target->handles, handle, xrc.entry);
	handle->xrc.target = target;
	handle->qpn = target->shadow.qpn;
	return 0;
}

static void publish(struct shared_qp *shared, const struct ib_uverbs_query_qp_resp *attr,
		    uint8_t from)
{
	struct status old = shared->status, new;

	shared->attr[(old.version + 1) % 2] = *attr;
	do {
		new = old;
		new.version++;
		if (attr->qp_state == IBV_QPS_RESET)
			new = (struct status){ new.version, new.life + 1, IBV_QPS_RESET, 0 };
		else if (old.state == from) /* or else a request has just failed the QP */
			new.state = attr->qp_state;
	} while (!atomic_compare_exchange_weak(&shared->status, &old, new));
}

int xrc_qp_create(struct qp *handle)
{
	struct xrc_domain *domain = handle->xrc.xrcd->domain;
	struct shared_domain *shared = shared_of(domain);

	for (uint32_t tries = 0; tries < BLOCK_NUMBERS; tries++) {
		uint32_t place = place_of(shared->next_place++);

		if (is_open(domain, place))
			continue;
		shared->qps[place].psn = 0;
		publish(&shared->qps[place], &handle->attr, IBV_QPS_RESET);
		return add_handle(handle, place);
	}
	return uhca_refuse(ENOMEM, "QP: an XRC domain can have %u receive QPs", BLOCK_NUMBERS);
}

int xrc_qp_open(struct qp *handle, uint32_t qpn)
{
	struct xrc_domain *domain = handle->xrc.xrcd->domain;

	if (qpn >> BLOCK_SHIFT != shared_of(domain)->block || !is_open(domain, place_of(qpn)))
		return uhca_refuse(EINVAL, "QP 0x%x: the XRC domain has no such receive QP", qpn);
	return add_handle(handle, place_of(qpn));
}

void xrc_qp_close(struct qp *handle)
{
	struct xrc_target *target = handle->xrc.target;

	LIST_REMOVE(handle, xrc.entry);
	if (!LIST_EMPTY(&target->handles))
		return;
	segment_unclaim(&target->domain->segment, place_of(handle->qpn));
	ring_bell(target->domain);
}

void xrc_qp_load(struct qp *handle)
{
	struct xrc_target *target = handle->xrc.target;

	follow_context(target);
	handle->attr = target->shadow.attr;
	handle->responder.psn = target->shared->psn;
}

void xrc_qp_store(struct qp *handle, uint32_t mask)
{
	struct xrc_target *target = handle->xrc.target;
	uint8_t state = handle->attr.qp_state;

	if (mask & IBV_QP_RQ_PSN || state == IBV_QPS_RESET)
		target->shared->psn = handle->responder.psn;
	publish(target->shared, &handle->attr, target->seen.state);
	follow_context(target);
	if (state == IBV_QPS_RESET || state == IBV_QPS_ERR)
		ring_bell(target->domain);
}

/* Tells all of what a request did to the QP, unless that has been reset since. */
static void report(struct xrc_target *target, bool failed, uint8_t events)
{
	struct status old = target->shared->status, new;

	do {
		if (old.life != target->seen.life)
			return;
		new = old;
		new.state = failed ? IBV_QPS_ERR : old.state;
		new.events |= events;
	} while (!atomic_compare_exchange_weak(&target->shared->status, &old, new));
	ring_bell(target->domain);
}

void xrc_raise_event(struct qp *shadow, enum ibv_event_type type)
{
	for (size_t i = 0; i < ARRAY_SIZE(shared_events); i++)
		if (shared_events[i] == type)
			report(container_of(shadow, struct xrc_target, shadow),
			       type != IBV_EVENT_COMM_EST, 1 << i);
}

static struct xrc_domain *domain_of(uint32_t qpn)
{
	struct segment *segment = NULL;

	while ((segment = segment_next(&domain_kind, segment))) {
		struct xrc_domain *domain = container_of(segment, struct xrc_domain, segment);

		if (shared_of(domain)->block == qpn >> BLOCK_SHIFT)
			return domain;
	}
	return NULL;
}

struct qp *xrc_shadow(uint32_t qpn)
{
	struct xrc_domain *domain = domain_of(qpn);
	struct xrc_target *target = domain ? idmap_get(&domain->targets, place_of(qpn)) : NULL;

	return target ? &target->shadow : NULL;
}

/* NULL unless the QP exists, and takes packets from this sender. */
static struct xrc_target *addressee(struct peer *peer, const struct packet *packet)
{
	struct xrc_domain *domain = domain_of(packet->dest_qpn);
	uint32_t place = place_of(packet->dest_qpn);
	struct xrc_target *target;

	if (!domain || !(packet->flags & PACKET_EXTENDED) || !is_open(domain, place))
		return NULL;
	target = target_at(domain, place);
	if (!target)
		return NULL;
	follow_context(target);
	return responder_hears(&target->shadow, peer, packet) ? target : NULL;
}

static struct srq *srq_for(const struct xrc_target *target, const struct packet *packet)
{
	struct srq *srq = idmap_get(&xrc.srqs, packet->srqn);

	if (!srq || srq->xrcd->domain != target->domain ||
	    (target->shadow.responder.offset && srq != target->shadow.srq))
		return uhca_refuse(NULL,
				   "QP 0x%x: a request names SRQ 0x%x, which its domain lacks",
				   packet->dest_qpn, packet->srqn);
	return srq;
}

NOINLINE bool xrc_serve(struct peer *peer, const struct packet *packet, bool may_defer)
{
	struct xrc_target *target = addressee(peer, packet);
	uint32_t next_psn = (packet->psn + 1) & PSN_MASK;
	bool expected, served;
	struct qp *shadow;
	struct srq *srq;

	if (!target)
		return responder_serve_at(NULL, peer, packet, may_defer);
	shadow = &target->shadow;
	shadow->responder.psn = target->shared->psn;
	expected = packet->psn == shadow->responder.psn;

	srq = srq_for(target, packet);
	if (!srq && !expected)
		return responder_serve_at(NULL, peer, packet, may_defer);
	if (!srq) {
		responder_fail(shadow, NAK_INVALID_REQUEST);
		reply_with(peer, (struct reply){ .kind = REPLY_NAK, .nak = NAK_INVALID_REQUEST });
		return true;
	}
	use_srq(shadow, srq);

	/*
	 * Ahead of the answer, after which the sender may turn to another process at once. A packet
	 * that is refused comes here again, so nobody else sees the PSN before it is put back.
	 */
	if (expected)
		atomic_store_explicit(&target->shared->psn, next_psn, memory_order_relaxed);
	served = responder_serve_at(shadow, peer, packet, may_defer);
	if (expected && shadow->responder.psn != next_psn)
		atomic_compare_exchange_strong(&target->shared->psn, &next_psn, packet->psn);
	if (shadow->attr.qp_state == IBV_QPS_ERR)
		report(target, true, 0);
	return served;
}

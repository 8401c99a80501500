// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/fault/fault.h"

#include <inttypes.h>

#include "device/embedded.h"
#include "device/transport/complete.h"
#include "device/transport/opcodes.h"
#include "device/transport/requester.h"
#include "device/uverbs/context.h"
#include "device/uverbs/numbers.h"
#include "util/fault_spec.h"
#include "util/log.h"

/* The kinds before FAULT_PORT_DOWN have a bit each, above those of any real opcode. */
#define MARK(kind) (OPCODES << (kind))
static_assert(MARK(FAULT_PORT_DOWN - 1) <= UINT8_MAX, "marks fit in the opcode");

/* 0.64 ms, which is what most programs ask for. */
#define RNR_TIMER_CODE 12

static struct {
	struct fault_spec spec;
	uint64_t requests;
	bool port_down;
	bool dead;
	struct timer recovery;
} fault;

bool faults_are_on(void)
{
	return fault.spec.any;
}

bool fault_port_is_down(void)
{
	return fault.port_down;
}

bool fault_device_is_dead(void)
{
	return fault.dead;
}

void fault_adopt_link(struct link *link)
{
	if (fault.spec.rules[FAULT_PORT_DOWN].first || fault.spec.rules[FAULT_FATAL].first)
		link_make_severable(link);
}

static void bring_port_up(struct timer *timer)
{
	fault.port_down = false;
	raise_port_event(IBV_EVENT_PORT_ACTIVE);
}

static void take_port_down(void)
{
	uint64_t duration = fault.spec.rules[FAULT_PORT_DOWN].value;

	fault.port_down = true;
	raise_port_event(IBV_EVENT_PORT_ERR);
	if (duration)
		timer_start(&fault.recovery, duration, bring_port_up);
}

static void kill_device(void)
{
	struct qp *qp;

	fault.dead = fault.port_down = true;
	timer_stop(&fault.recovery);
	raise_port_event(IBV_EVENT_DEVICE_FATAL);
	idmap_foreach(qp_numbers(), qpn, qp)
		if (qp->attr.qp_state != IBV_QPS_RESET)
			qp_fail(qp);
}

static bool applies(enum fault_kind kind, const struct qp *qp, uint8_t traits)
{
	switch (kind) {
	case FAULT_RNR:
		return qp_type_is_reliable(qp->type) && traits & (OP_SEND | OP_IMMEDIATE);
	case FAULT_LOSS:
		return !qp_type_is_reliable(qp->type) && !(traits & OP_LOCAL);
	case FAULT_PORT_DOWN:
		return !fault.port_down;
	default:
		return !fault.dead;
	}
}

static void judge(struct qp *qp, struct uhca_send_wqe *wqe)
{
	uint8_t traits = opcode_info(wqe->opcode).traits;

	fault.requests++;
	for (enum fault_kind kind = 0; kind < FAULT_KINDS; kind++) {
		if (!fault_strikes(&fault.spec, kind, fault.requests) || !applies(kind, qp, traits))
			continue;
		uhca_explain("QP 0x%x: fault injected at request %" PRIu64 ": %s", qp->qpn,
			     fault.requests, fault_name(kind));
		if (kind == FAULT_PORT_DOWN)
			take_port_down();
		else if (kind == FAULT_FATAL)
			kill_device();
		else
			wqe->opcode |= MARK(kind);
	}
}

void fault_admit(struct qp *qp)
{
	struct requester *requester = &qp->requester;

	while (requester->admitted != requester->ring->producer) {
		judge(qp, uhca_ring_entry(requester->ring, requester->admitted));
		requester->admitted++;
	}
}

static bool take_mark(struct uhca_send_wqe *wqe, enum fault_kind kind)
{
	bool marked = wqe->opcode & MARK(kind);

	wqe->opcode &= ~MARK(kind);
	return marked;
}

bool fault_strike(struct qp *qp)
{
	struct requester *requester = &qp->requester;
	struct uhca_send_wqe *wqe = uhca_ring_entry(requester->ring, requester->next.wqe);
	const struct fault_rule *rules = fault.spec.rules;

	if (take_mark(wqe, FAULT_DELAY)) {
		requester_pause(qp, rules[FAULT_DELAY].value);
	} else if (take_mark(wqe, FAULT_ERROR)) {
		requester_fail(qp, rules[FAULT_ERROR].value);
	} else if (take_mark(wqe, FAULT_RNR)) {
		if (++requester->injected_rnrs < rules[FAULT_RNR].value)
			wqe->opcode |= MARK(FAULT_RNR);
		else
			requester->injected_rnrs = 0;
		requester_not_ready(qp, RNR_TIMER_CODE);
	} else if (take_mark(wqe, FAULT_LOSS)) {
		return true;
	} else {
		requester_fail(qp, IBV_WC_LOC_QP_OP_ERR);
	}
	return false;
}

static int start(void)
{
	int error = fault_spec_read(&fault.spec);

	uhca_embedded_use_faults(fault.spec.any);
	return error;
}

static void stop(void)
{
	timer_stop(&fault.recovery);
}

const struct device_part fault_part = { start, stop, &fault, sizeof(fault) };

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The commands on objects that have rings: CQs, SRQs and QPs. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#include "providers/uhca/rxe/file.h"
#include "util/log.h"

void rxe_forget(struct rxe_object *object)
{
	struct rxe_file *file = object->file;

	if (idmap_get(&file->objects, object->handle) == object)
		idmap_remove(&file->objects, object->handle);
	if (idmap_get(&file->qps, object->qpn) == object)
		idmap_remove(&file->qps, object->qpn);
	rxe_unmap(&object->queue);
	rxe_unmap(&object->send);
	free(object);
}

int rxe_destroy(struct rxe_file *file, struct rxe_object *object,
		const struct uhca_command *command)
{
	int err = rxe_write(file, command->op, command->core, NO_DRIVER_PART);

	if (!err)
		rxe_forget(object);
	return err;
}

/* Takes back a creation. The three requests are laid out alike, and a CQ's response is longest. */
static void destroy_in_kernel(struct rxe_file *file, enum rxe_kind kind, uint32_t handle)
{
	static const uint32_t ops[] = { [RXE_CQ] = IB_USER_VERBS_CMD_DESTROY_CQ,
					[RXE_SRQ] = IB_USER_VERBS_CMD_DESTROY_SRQ,
					[RXE_QP] = IB_USER_VERBS_CMD_DESTROY_QP };
	struct ib_uverbs_destroy_cq request = { .cq_handle = handle };
	struct ib_uverbs_destroy_cq_resp response;

	rxe_write(file, ops[kind], PAYLOAD(request, response), NO_DRIVER_PART);
}

static int enter(struct idmap *map, uint32_t id, struct rxe_object *object)
{
	if (id >= IDMAP_IDS || idmap_set(map, id, object))
		return uhca_refuse(ENOMEM, "Soft-RoCE: no room to record object %u", id);
	return 0;
}

static int set_up(struct rxe_object *object, const struct rxe_map_info *map,
		  const struct rxe_map_info *send_map)
{
	struct rxe_file *file = object->file;
	int err = enter(&file->objects, object->handle, object);

	if (!err && object->queue.ring)
		err = rxe_map(file, &object->queue, map);
	if (!err && object->kind == RXE_QP)
		err = rxe_map(file, &object->send, send_map)
			      ?: enter(&file->qps, object->qpn, object);
	return err;
}

/* Keeps a copy of `made`, which the kernel has just created, or else destroys it there. */
static int adopt(const struct rxe_object *made, const struct rxe_map_info *map,
		 const struct rxe_map_info *send_map, const struct uhca_command *command)
{
	struct uhca_create_resp *created = command->driver.response;
	struct rxe_object *object = malloc(sizeof(*object));
	int err;

	if (!object) {
		err = uhca_refuse(ENOMEM, "Soft-RoCE: no memory for object %u", made->handle);
		goto err_destroy;
	}
	*object = *made;
	err = set_up(object, map, send_map);
	if (err)
		goto err_forget;
	created->doorbell = (uintptr_t)object;
	return 0;

err_forget:
	rxe_forget(object);
err_destroy:
	destroy_in_kernel(made->file, made->kind, made->handle);
	return err;
}

static struct uhca_ring *offered_ring(const struct uhca_command *command)
{
	const struct uhca_ring_request *request = command->driver.request;

	return u64_to_ptr(request->ring);
}

/* Follows a resize that the kernel has made, and that cannot be taken back. */
static int change_rings(struct rxe_object *object, struct uhca_ring *ring,
			const struct rxe_map_info *map)
{
	struct uhca_ring *old = object->queue.ring;
	int err = rxe_map(object->file, &object->queue, map);

	if (err) {
		uhca_error(
			"Soft-RoCE: queue %u was resized, but its ring cannot be mapped; destroy it",
			object->handle);
		if (object->kind == RXE_CQ)
			old->flags |= UHCA_RING_OVERRUN;
		return err;
	}
	for (uint32_t position = old->consumer; position != old->producer; position++)
		memcpy(uhca_ring_entry(ring, position), uhca_ring_entry(old, position),
		       old->stride);
	ring->producer = old->producer;
	ring->consumer = old->consumer;
	ring->flags = old->flags;
	object->queue.ring = ring;
	return 0;
}

int rxe_create_cq(struct rxe_file *file, struct rxe_object *unused,
		  const struct uhca_command *command)
{
	const struct ib_uverbs_ex_create_cq_resp *response = command->core.response;
	struct rxe_object cq = { .file = file,
				 .kind = RXE_CQ,
				 .queue.ring = offered_ring(command) };
	struct rxe_map_info map;
	int err = rxe_write(file, command->op, command->core, PAYLOAD_OUT(map));

	if (err)
		return err;
	cq.handle = response->base.cq_handle;
	cq.queue.ring->flags = UHCA_RING_LAGS;
	return adopt(&cq, &map, NULL, command);
}

int rxe_resize_cq(struct rxe_file *file, struct rxe_object *cq, const struct uhca_command *command)
{
	const struct ib_uverbs_resize_cq *request = command->core.request;
	const struct uhca_ring *old = cq->queue.ring;
	uint32_t held = old->producer - old->consumer + rxe_ring_count(cq->queue.kernel);
	struct rxe_map_info map;

	if (request->cqe < held)
		return uhca_refuse(EINVAL, "CQ %u: %u entries cannot hold its %u completions",
				   cq->handle, request->cqe, held);
	return rxe_write(file, command->op, command->core, PAYLOAD_OUT(map))
		       ?: change_rings(cq, offered_ring(command), &map);
}

int rxe_create_srq(struct rxe_file *file, struct rxe_object *unused,
		   const struct uhca_command *command)
{
	const struct ib_uverbs_create_xsrq *request = command->core.request;
	const struct ib_uverbs_create_srq_resp *response = command->core.response;
	struct rxe_object srq = { .file = file,
				  .kind = RXE_SRQ,
				  .queue.ring = offered_ring(command),
				  .max_wr = request->max_wr };
	struct rxe_srq_map kernel;
	int err = rxe_write(file, command->op, command->core, PAYLOAD_OUT(kernel));

	if (err)
		return err;
	srq.handle = response->srq_handle;
	srq.queue.ring->flags = UHCA_RING_WANTS_DOORBELL;
	return adopt(&srq, &kernel.map, NULL, command);
}

int rxe_modify_srq(struct rxe_file *file, struct rxe_object *srq,
		   const struct uhca_command *command)
{
	const struct ib_uverbs_modify_srq *request = command->core.request;
	bool resizes = request->attr_mask & IBV_SRQ_MAX_WR;
	uint32_t max_wr = resizes ? request->max_wr : srq->max_wr;
	struct rxe_map_info map = { 0 };
	uint64_t map_address = (uintptr_t)&map;
	int err;

	/* The kernel ignores unknown bits, and compares the limit with its own, rounded size. */
	if (request->attr_mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT))
		return uhca_refuse(EINVAL, "SRQ %u: attribute mask %#x has unknown bits",
				   srq->handle, request->attr_mask);
	if (request->attr_mask & IBV_SRQ_LIMIT && request->srq_limit > max_wr)
		return uhca_refuse(EINVAL, "SRQ %u: limit %u is above max_wr %u", srq->handle,
				   request->srq_limit, max_wr);

	err = rxe_write(file, command->op, command->core, PAYLOAD_IN(map_address));
	if (!err && resizes)
		err = change_rings(srq, offered_ring(command), &map);
	if (!err)
		srq->max_wr = max_wr;
	return err;
}

int rxe_query_srq(struct rxe_file *file, struct rxe_object *srq, const struct uhca_command *command)
{
	struct ib_uverbs_query_srq_resp *response = command->core.response;
	int err = rxe_write(file, command->op, command->core, NO_DRIVER_PART);

	response->max_wr = srq->max_wr;
	return err;
}

/* The kernel does not look at a ring when it is posted to, so the provider must refuse. */
static void note_state(struct rxe_object *qp, enum ibv_qp_state state)
{
	qp->send.ring->flags = state < IBV_QPS_RTS ? UHCA_RING_CLOSED : 0;
	if (qp->queue.ring)
		qp->queue.ring->flags =
			UHCA_RING_WANTS_DOORBELL | (state == IBV_QPS_RESET ? UHCA_RING_CLOSED : 0);
	if (state == IBV_QPS_ERR)
		rxe_note_failing(qp);
	else
		qp->seen_failing = false;
	if (state == IBV_QPS_RESET)
		qp->short_atomic = NO_TOKEN;
}

int rxe_create_qp(struct rxe_file *file, struct rxe_object *unused,
		  const struct uhca_command *command)
{
	const struct ib_uverbs_create_qp *request = command->core.request;
	const struct uhca_create_qp *rings = command->driver.request;
	const struct ib_uverbs_create_qp_resp *response = command->core.response;
	struct rxe_object qp = { .file = file,
				 .kind = RXE_QP,
				 .queue.ring = u64_to_ptr(rings->recv_ring),
				 .send.ring = u64_to_ptr(rings->send_ring) };
	struct rxe_qp_maps maps;
	int err;

	if (request->qp_type != IBV_QPT_RC && request->qp_type != IBV_QPT_UC &&
	    request->qp_type != IBV_QPT_UD)
		return uhca_refuse(EOPNOTSUPP, "QP: Soft-RoCE has only the types RC, UC and UD");

	err = rxe_write(file, command->op, command->core, PAYLOAD_OUT(maps));
	if (err)
		return err;
	qp.handle = response->qp_handle;
	qp.qpn = response->qpn;
	qp.datagram = request->qp_type == IBV_QPT_UD;
	note_state(&qp, IBV_QPS_RESET);
	return adopt(&qp, &maps.recv, &maps.send, command);
}

int rxe_modify_qp(struct rxe_file *file, struct rxe_object *qp, const struct uhca_command *command)
{
	const struct ib_uverbs_modify_qp *request = command->core.request;
	int err = rxe_write(file, command->op, command->core, NO_DRIVER_PART);

	if (err || !(request->attr_mask & IBV_QP_STATE))
		return err;
	note_state(qp, request->qp_state);
	/* The kernel does not start, by itself, the sends that were held in SQD. */
	if (request->qp_state == IBV_QPS_RTS && rxe_ring_count(qp->send.kernel))
		rxe_ring_send_doorbell(qp);
	return 0;
}

/* A responder with no receive posted fails with neither a completion nor an event. */
int rxe_query_qp(struct rxe_file *file, struct rxe_object *qp, const struct uhca_command *command)
{
	const struct ib_uverbs_query_qp_resp *response = command->core.response;
	int err = rxe_write(file, command->op, command->core, NO_DRIVER_PART);

	if (!err && response->qp_state == IBV_QPS_ERR)
		rxe_note_failing(qp);
	return err;
}

/*
 * Receives have no doorbell, so the kernel flushes them only as a QP enters the error state.
 * Entering it once more does no harm, and the mutex keeps the QP from being reset between the two
 * commands.
 */
void rxe_flush_receives(struct rxe_object *qp)
{
	struct ib_uverbs_query_qp query = { .qp_handle = qp->handle, .attr_mask = IBV_QP_STATE };
	struct ib_uverbs_modify_qp modify = { .qp_handle = qp->handle,
					      .attr_mask = IBV_QP_STATE,
					      .qp_state = IBV_QPS_ERR };
	struct ib_uverbs_query_qp_resp now;

	if (!rxe_write(qp->file, IB_USER_VERBS_CMD_QUERY_QP, PAYLOAD(query, now), NO_DRIVER_PART) &&
	    now.qp_state == IBV_QPS_ERR)
		rxe_write(qp->file, IB_USER_VERBS_CMD_MODIFY_QP, PAYLOAD_IN(modify),
			  NO_DRIVER_PART);
}

void rxe_note_failing(struct rxe_object *qp)
{
	if (!qp->queue.kernel)
		return;
	/* Sequentially consistent, with the count below: pairs with rxe_recv_doorbell()'s fence. */
	qp->seen_failing = true;
	if (rxe_ring_count(qp->queue.kernel))
		rxe_flush_receives(qp);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * XRC domains and their receive QPs, which belong to no one process.
 *
 * A domain is a segment. It holds a block of QP numbers, and for each a context. A receive QP
 * exists while some process has it open, which is to have the claim of its place in the block.
 *
 * An SRQ's number names its process, and a sender takes each request straight there. That process
 * serves it with a shadow: a struct qp of its own that follows the context. A sender turns to
 * another process only when all it has sent is answered, so one shadow is at work at a time, and
 * between messages they need share nothing but the PSN.
 */
#ifndef UHCA_DEVICE_TRANSPORT_XRC_H
#define UHCA_DEVICE_TRANSPORT_XRC_H

#include "device/transport/peer.h"

extern const struct device_part xrc_part;

/* As segment_join(). */
int xrc_domain_join(const char *name, int flags, struct xrc_domain **domain);
void xrc_domain_leave(struct xrc_domain *domain);

/* Gives an SRQ its number. 0 or errno. */
int xrc_srq_add(struct srq *srq);
void xrc_srq_remove(struct srq *srq);

/*
 * One process at a time creates, opens or modifies a domain's QPs. Waiting for that turn releases
 * the device lock. 0 or errno.
 */
int xrc_lock(struct xrc_domain *domain);
void xrc_unlock(struct xrc_domain *domain);

/* A handle is the struct qp that the application has for a receive QP; it moves no data. */

/* These two are called under xrc_lock(). 0 or errno. */
int xrc_qp_create(struct qp *handle);
int xrc_qp_open(struct qp *handle, uint32_t qpn);
void xrc_qp_close(struct qp *handle);
/* Brings the handle's attributes up to date. */
void xrc_qp_load(struct qp *handle);
/* Publishes the attributes in `mask`, under the same xrc_lock() as the load. */
void xrc_qp_store(struct qp *handle, uint32_t mask);

/* responder_serve() for a packet from an XRC send QP. */
bool xrc_serve(struct peer *peer, const struct packet *packet, bool may_defer);
/* NULL unless this process has a shadow of that number. */
struct qp *xrc_shadow(uint32_t qpn);
/* Has an event of a shadow raised on the QP's handles, in all processes. */
void xrc_raise_event(struct qp *shadow, enum ibv_event_type type);

#endif

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * A link's own operations, but for three. While the port is down, they readdress each request to a
 * QP that does not exist, so the transport drops it and its sender's retry timer runs.
 */
#include "device/fault/fault.h"
#include "device/transport/grant.h"

#define NO_QP 0
/* More than there are kinds of link. */
#define WRAPPERS 4

static struct wrapper {
	struct link_ops ops;
	const struct link_ops *inner;
} wrappers[WRAPPERS];

/* Between reserve() and commit(), which come under one hold of the device lock. */
static struct packet *reserved;

static const struct link_ops *inner(const struct link *link)
{
	return container_of(link->ops, struct wrapper, ops)->inner;
}

static struct packet *reserve(struct link *link, uint8_t flags, uint32_t length)
{
	reserved = inner(link)->reserve(link, flags, length);
	return reserved;
}

static bool commit(struct link *link, const struct iovec *payload, int count)
{
	if (fault_port_is_down())
		reserved->dest_qpn = NO_QP;
	return inner(link)->commit(link, payload, count);
}

static bool peek(struct link *link, struct packet *packet)
{
	if (!inner(link)->peek(link, packet))
		return false;
	if (fault_port_is_down())
		packet->dest_qpn = NO_QP;
	/* With a grant, the peer could go round the link. */
	packet->flags &= ~PACKET_WANTS_GRANT;
	return true;
}

void link_make_severable(struct link *link)
{
	struct wrapper *wrapper = wrappers;

	while (wrapper->inner && wrapper->inner != link->ops)
		wrapper++;
	*wrapper = (struct wrapper){ *link->ops, link->ops };
	wrapper->ops.reserve = reserve;
	wrapper->ops.commit = commit;
	wrapper->ops.peek = peek;
	link->ops = &wrapper->ops;
	if (link->direct)
		link->direct->denied = true;
}

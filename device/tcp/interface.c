// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/tcp/interface.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <netlink/netlink.h>

#include "device/identity.h"
#include "device/uverbs/context.h"
#include "util/log.h"

#define RETRY_NS (100 * NS_PER_MS)

static struct {
	struct watch changes;
	struct timer retry;
	bool down;
} interface;

bool interface_is_up(void)
{
	return !interface.down;
}

/* Looking takes a descriptor, and the lack of one says nothing about the interface. */
static void look(struct timer *timer)
{
	bool up;

	if (uhca_network_check(identity_network(), &up)) {
		timer_start(timer, RETRY_NS, look);
	} else if (up != interface_is_up()) {
		interface.down = !up;
		raise_port_event(up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	}
}

/* Notifications can be lost, so one only says that it is time to look. */
static void changed(struct watch *watch, uint32_t events)
{
	while (recv(watch->fd, NULL, 0, MSG_DONTWAIT | MSG_TRUNC) > 0)
		;
	look(&interface.retry);
}

static int start(void)
{
	struct nl_sock *netlink;
	int error;

	if (!identity_network())
		return 0;
	netlink = nl_socket_alloc();
	if (!netlink)
		return ENOMEM;
	error = nl_connect(netlink, NETLINK_ROUTE)
			?: nl_socket_add_memberships(netlink, RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, 0);
	if (error)
		error = uhca_refuse(EIO, "cannot watch the interface: %s", nl_geterror(error));
	else
		error = watch_open(&interface.changes,
				   fcntl(nl_socket_get_fd(netlink), F_DUPFD_CLOEXEC, 0), EPOLLIN,
				   changed);
	nl_socket_free(netlink);
	if (!error)
		look(&interface.retry);
	return error;
}

static void stop(void)
{
	timer_stop(&interface.retry);
	watch_close(&interface.changes);
}

const struct device_part interface_part = { start, stop, &interface, sizeof(interface) };

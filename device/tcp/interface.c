// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/tcp/interface.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <netlink/netlink.h>

#include "device/identity.h"
#include "device/uverbs/context.h"
#include "util/log.h"

static struct {
	struct watch changes;
	bool down;
} interface;

bool interface_is_up(void)
{
	return !interface.down;
}

/* Notifications can be lost, so one only says that it is time to look. */
static void changed(struct watch *watch, uint32_t events)
{
	bool was_down = interface.down;

	while (recv(watch->fd, NULL, 0, MSG_DONTWAIT | MSG_TRUNC) > 0)
		;
	interface.down = !uhca_network_is_up(identity_network());
	if (interface.down != was_down)
		raise_port_event(interface.down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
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
	interface.down = !error && !uhca_network_is_up(identity_network());
	return error;
}

static void stop(void)
{
	watch_close(&interface.changes);
}

const struct device_part interface_part = { start, stop, &interface, sizeof(interface) };

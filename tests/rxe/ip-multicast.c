// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Multicast on RoCE, where a group is an IP address. */
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/lib/test.h"

#define MLID 0xc001
#define MULTICAST_QPN 0xffffff
#define IPV4_IN_GID 12

static const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };

/* The host is a member for as long as the returned socket is open. */
static int join_ip_group(const struct endpoint *ep)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ip_mreq request;

	memcpy(&request.imr_multiaddr, group.raw + IPV4_IN_GID, sizeof(struct in_addr));
	memcpy(&request.imr_interface, ep->self.gid.raw + IPV4_IN_GID, sizeof(struct in_addr));
	assert_ok(setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request)));
	return fd;
}

TEST(only_an_attached_qp_gets_the_groups_datagrams)
{
	skip_unless(port_attr().link_layer == IBV_LINK_LAYER_ETHERNET, "the port is not RoCE");
	PAIR(member, outsider, .type = IBV_QPT_UD);
	struct endpoint *sender = make_endpoint(.type = IBV_QPT_UD);
	int membership = join_ip_group(member);
	struct ibv_wc wc;

	connect_to(sender, (struct address){ .gid = group, .lid = MLID, .qpn = MULTICAST_QPN });
	assert_ok(ibv_attach_mcast(member->qp, &group, MLID));
	post_recv(member, .id = 1, .length = GRH_SIZE + LENGTH);
	post_recv(member, .id = 2, .length = GRH_SIZE + LENGTH);
	post_recv(outsider, .length = GRH_SIZE + LENGTH);
	fill(sender->buffer, LENGTH, 5);
	perform(sender);
	wc = expect_received(member, 1);
	assert_int_equal(wc.byte_len, GRH_SIZE + LENGTH);
	assert_int_equal(wc.src_qp, sender->qp->qp_num);
	assert_pattern(member->buffer + GRH_SIZE, LENGTH, 5);

	assert_ok(ibv_detach_mcast(member->qp, &group, MLID));
	perform(sender);
	expect_no_wc(member->recv_cq);
	expect_no_wc(outsider->recv_cq);
	close(membership);
}

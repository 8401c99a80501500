// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Prints the ns that it takes to set an rdma_cm connection up between two processes, and end it. */
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include "bench/timing.h"

#define TIMEOUT_MS 1000

static struct rdma_event_channel *channel;
static struct sockaddr_in server = { .sin_family = AF_INET };

static struct rdma_cm_event next_event(void)
{
	struct rdma_cm_event *event, copy;

	require(!rdma_get_cm_event(channel, &event));
	copy = *event;
	rdma_ack_cm_event(event);
	return copy;
}

static void add_qp(struct rdma_cm_id *id)
{
	static struct ibv_cq *cq;
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 16, 16, 1, 1 } };

	if (!cq)
		cq = ibv_create_cq(id->verbs, 64, NULL, NULL, 0);
	attr.send_cq = attr.recv_cq = cq;
	require(cq && !rdma_create_qp(id, NULL, &attr));
}

static void destroy(struct rdma_cm_id *id)
{
	rdma_destroy_qp(id);
	require(!rdma_destroy_id(id));
}

static void serve(int ready)
{
	struct rdma_cm_id *listener;

	require(!rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	require(!rdma_bind_addr(listener, (struct sockaddr *)&server) && !rdma_listen(listener, 0));
	server.sin_port = rdma_get_src_port(listener);
	require(write(ready, &server, sizeof(server)) == sizeof(server));
	for (;;) {
		struct rdma_cm_event event = next_event();

		if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
			add_qp(event.id);
			require(!rdma_accept(event.id, NULL));
		} else if (event.event == RDMA_CM_EVENT_DISCONNECTED) {
			destroy(event.id);
		}
	}
}

static void connect_once(void)
{
	struct rdma_cm_id *id;

	require(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	require(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&server, TIMEOUT_MS));
	require(next_event().event == RDMA_CM_EVENT_ADDR_RESOLVED);
	require(!rdma_resolve_route(id, TIMEOUT_MS));
	require(next_event().event == RDMA_CM_EVENT_ROUTE_RESOLVED);
	add_qp(id);
	require(!rdma_connect(id, NULL));
	require(next_event().event == RDMA_CM_EVENT_ESTABLISHED);
	require(!rdma_disconnect(id));
	require(next_event().event == RDMA_CM_EVENT_DISCONNECTED);
	destroy(id);
}

static double measure(void)
{
	int ready[2];
	pid_t child;

	server.sin_addr.s_addr = htobe32(INADDR_LOOPBACK);
	require(!pipe(ready));
	child = fork_pinned();
	channel = rdma_create_event_channel();
	require(channel);
	if (!child)
		serve(ready[1]);
	close(ready[1]);
	require(read(ready[0], &server, sizeof(server)) == sizeof(server));
	return median_ns(connect_once, 4, 80);
}

int main(void)
{
	return run_mode(&(struct mode){ "connect", measure }, 1, "connect");
}

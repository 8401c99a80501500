// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Completion channels and asynchronous events. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tests/lib/test.h"

static struct ibv_comp_channel *channel;

static struct ibv_cq *cq_on_channel(void)
{
	if (!channel)
		channel = OWN(ibv_create_comp_channel(context()));
	return OWN(ibv_create_cq(context(), 256, &channel, channel, 0));
}

/* Connected to itself; its receives complete on the channel. */
static struct endpoint *notifying_endpoint(void)
{
	struct endpoint *ep = make_endpoint(.recv_cq = cq_on_channel());

	connect_to(ep, ep->self);
	return ep;
}

static void receive_one(struct endpoint *ep, unsigned int flags)
{
	post_recv(ep, .offset = LENGTH);
	perform(ep, .flags = IBV_SEND_SIGNALED | flags);
}

static void notify(struct endpoint *ep)
{
	assert_ok(ibv_req_notify_cq(ep->recv_cq, 0));
	receive_one(ep, 0);
	expect_received(ep, 0);
}

/* Sleeps in the kernel, so that only the device can make the event happen. */
static void get_cq_event(struct ibv_cq *expected)
{
	struct ibv_cq *cq;
	void *cq_context;

	assert_ok(ibv_get_cq_event(channel, &cq, &cq_context));
	assert_ptr_equal(cq, expected);
	assert_ptr_equal(cq_context, &channel);
}

static void expect_cq_event(struct ibv_cq *cq)
{
	wait_for(readable(channel->fd));
	get_cq_event(cq);
	ibv_ack_cq_events(cq, 1);
}

#define expect_no_cq_event() (settle(), assert_false(readable(channel->fd)))

TEST(armed_cq_gives_one_event)
{
	struct endpoint *ep = notifying_endpoint();

	receive_one(ep, 0);
	expect_received(ep, 0);
	assert_ok(ibv_req_notify_cq(ep->recv_cq, 0));
	assert_ok(ibv_req_notify_cq(ep->recv_cq, 0));
	expect_no_cq_event();
	receive_one(ep, 0);
	receive_one(ep, 0);
	expect_cq_event(ep->recv_cq);
	expect_no_cq_event();
}

TEST(cq_armed_for_solicited_events_ignores_other_messages)
{
	struct endpoint *ep = notifying_endpoint();

	assert_ok(ibv_req_notify_cq(ep->recv_cq, 1));
	receive_one(ep, 0);
	expect_no_cq_event();
	receive_one(ep, IBV_SEND_SOLICITED);
	expect_cq_event(ep->recv_cq);
}

TEST(error_completion_counts_as_solicited)
{
	struct endpoint *ep = notifying_endpoint();

	assert_ok(ibv_req_notify_cq(ep->recv_cq, 1));
	move_to(ep, IBV_QPS_ERR);
	post_recv(ep);
	expect_cq_event(ep->recv_cq);
}

TEST(arming_for_solicited_events_does_not_narrow_an_earlier_request)
{
	struct endpoint *ep = notifying_endpoint();

	assert_ok(ibv_req_notify_cq(ep->recv_cq, 0));
	assert_ok(ibv_req_notify_cq(ep->recv_cq, 1));
	receive_one(ep, 0);
	expect_cq_event(ep->recv_cq);
}

TEST(write_with_immediate_can_be_solicited)
{
	struct endpoint *ep = notifying_endpoint();

	assert_ok(ibv_req_notify_cq(ep->recv_cq, 1));
	post_recv(ep);
	perform(ep, WRITE_IMM, .remote_offset = LENGTH,
		.flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED);
	expect_cq_event(ep->recv_cq);
}

static void sleep_until_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	for (;;) {
		assert_ok(ibv_req_notify_cq(cq, 0));
		if (ibv_poll_cq(cq, 1, &wc))
			break;
		get_cq_event(cq);
		ibv_ack_cq_events(cq, 1);
	}
	assert_ok(wc.status);
}

TEST(no_wakeup_is_lost_when_both_sides_sleep_on_their_channels)
{
	struct peer *peer = peer_fork();
	struct ibv_cq *cq = cq_on_channel();
	struct endpoint *ep = endpoint_to(peer, .send_cq = cq, .recv_cq = cq);

	for (unsigned int i = 0; i < scaled(2000); i++) {
		post_recv(ep, .offset = LENGTH);
		post_send(ep);
		sleep_until_completion(cq);
		sleep_until_completion(cq);
	}
}

TEST(nonblocking_files_report_eagain)
{
	struct ibv_cq *cq = cq_on_channel();
	struct ibv_async_event event;
	void *cq_context;

	assert_ok(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	assert_ok(fcntl(context()->async_fd, F_SETFL, O_NONBLOCK));
	assert_int_equal(ibv_get_cq_event(channel, &cq, &cq_context), -1);
	assert_int_equal(errno, EAGAIN);
	assert_int_equal(ibv_get_async_event(context(), &event), -1);
	assert_int_equal(errno, EAGAIN);
}

/* More than a pipe holds. */
TEST(thousands_of_unread_cq_events_are_all_kept)
{
	struct endpoint *eps[] = { notifying_endpoint(), notifying_endpoint() };

	for (int i = 0; i < 10000; i++)
		notify(eps[i % 2]);
	for (int i = 0; i < 10000; i++)
		expect_cq_event(eps[i % 2]->recv_cq);
	expect_no_cq_event();
}

TEST(thousands_of_unread_async_events_are_all_kept)
{
	struct endpoint *ep = make_endpoint(.srq = make_srq(1));

	for (int i = 0; i < 5000; i++) {
		move_to(ep, IBV_QPS_ERR);
		move_to(ep, IBV_QPS_RESET);
		move_to(ep, IBV_QPS_INIT);
	}
	for (int i = 0; i < 5000; i++)
		expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, ep->qp);
	expect_no_event();
}

TEST(unread_events_of_a_destroyed_cq_are_withdrawn)
{
	struct endpoint *doomed = notifying_endpoint(), *kept = notifying_endpoint();
	const unsigned int rounds = scaled(5000);

	for (unsigned int i = 0; i < rounds; i++) {
		notify(doomed);
		notify(kept);
	}
	DESTROY(doomed->qp);
	DESTROY(doomed->recv_cq);
	for (unsigned int i = 0; i < rounds; i++)
		expect_cq_event(kept->recv_cq);
	expect_no_cq_event();
}

TEST(unread_events_of_a_destroyed_qp_or_srq_are_withdrawn)
{
	struct ibv_srq *srq = make_srq(4);
	struct endpoint *kept = make_endpoint(.srq = make_srq(1));
	struct endpoint *doomed = make_endpoint(.srq = srq);

	connect_to(doomed, doomed->self);
	assert_ok(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 1 }, IBV_SRQ_LIMIT));
	receive_one(doomed, 0);
	move_to(kept, IBV_QPS_ERR);
	move_to(doomed, IBV_QPS_ERR);
	DESTROY(doomed->qp);
	DESTROY(srq);
	expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, kept->qp);
	expect_no_event();
}

TEST(async_events_go_to_the_objects_own_context)
{
	struct ibv_context *other = open_context();
	struct endpoint *ep = make_endpoint(.srq = make_srq(1));

	move_to(ep, IBV_QPS_ERR);
	expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, ep->qp);
	assert_false(readable(other->async_fd));
}

TEST(channel_in_use_cannot_be_destroyed)
{
	cq_on_channel();
	assert_int_equal(ibv_destroy_comp_channel(channel), EBUSY);
}

static atomic_bool destroyed;

static void *destroy_in_thread(void *object)
{
	DESTROY(object);
	destroyed = true;
	return NULL;
}

static pthread_t start_blocked_destroy(void *object)
{
	pthread_t thread;

	assert_ok(pthread_create(&thread, NULL, destroy_in_thread, object));
	settle();
	assert_false(destroyed);
	return thread;
}

TEST(destroying_a_cq_waits_for_its_own_acknowledgements)
{
	struct endpoint *a = notifying_endpoint(), *b = notifying_endpoint();
	pthread_t thread;

	notify(a);
	get_cq_event(a->recv_cq);
	notify(b);
	get_cq_event(b->recv_cq);
	ibv_ack_cq_events(a->recv_cq, 2);
	DESTROY(b->qp);
	thread = start_blocked_destroy(b->recv_cq);
	ibv_ack_cq_events(b->recv_cq, 1);
	assert_ok(pthread_join(thread, NULL));
	/* Balances the acknowledgement too many, or this CQ's destruction would wait as well. */
	notify(a);
	get_cq_event(a->recv_cq);
}

TEST(destroying_a_qp_waits_for_the_acknowledgement_of_its_event)
{
	struct endpoint *ep = make_endpoint(.srq = make_srq(1));
	struct ibv_async_event event;
	pthread_t thread;

	move_to(ep, IBV_QPS_ERR);
	assert_ok(ibv_get_async_event(context(), &event));
	thread = start_blocked_destroy(ep->qp);
	ibv_ack_async_event(&event);
	assert_ok(pthread_join(thread, NULL));
}

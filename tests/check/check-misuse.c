// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* --check and the misuse that hardware punishes only sometimes. */
#include <linux/capability.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/check/reports.h"

static void fill_the_send_queue(void)
{
	PAIR(a, b, .depth = 8);

	for (uint32_t i = 0; i < a->cap.max_send_wr; i++)
		post_send(a, WRITE, .flags = 0);
}

static void signal_just_often_enough(void)
{
	PAIR(a, b, .depth = 8);

	for (int round = 0; round < 100; round++) {
		for (uint32_t i = 1; i < a->cap.max_send_wr; i++)
			post_send(a, WRITE, .flags = 0);
		perform(a, WRITE);
	}
}

TEST(a_send_queue_full_of_unsignaled_requests_is_an_error)
{
	assert_says(checked(fill_the_send_queue, CONVICTED), "error: QP", "all 8 send slots",
		    "IBV_SEND_SIGNALED", "fill_the_send_queue");
	assert_no_report(checked(signal_just_often_enough, CLEAN));
}

/* The requests wait for a receive, so the CQ is lucky and does not overrun. */
static void signal_more_than_the_cq_holds(void)
{
	struct endpoint *a = make_endpoint(.send_cq = make_cq(4)), *b = make_endpoint();

	connect_pair(a, b);
	for (int i = 0; i <= a->send_cq->cqe; i++)
		post_send(a);
}

static void receive_more_than_the_cq_holds(void)
{
	struct endpoint *ep = make_endpoint(.recv_cq = make_cq(4));

	for (int i = 0; i <= ep->recv_cq->cqe; i++)
		post_recv(ep);
}

static void overrun_from_an_srq(void)
{
	struct endpoint *a = make_endpoint(),
			*b = make_endpoint(.recv_cq = make_cq(4), .srq = make_srq(16));

	connect_pair(a, b);
	for (int i = 0; i <= b->recv_cq->cqe; i++) {
		post_recv(b);
		post_send(a);
	}
	expect_event(IBV_EVENT_CQ_ERR, b->recv_cq);
}

static void stay_within_a_small_cq(void)
{
	struct ibv_cq *cq = make_cq(4);

	for (int round = 0; round < 3; round++) {
		struct endpoint *a = make_endpoint(.send_cq = cq, .recv_cq = cq),
				*b = make_endpoint();

		connect_pair(a, b);
		for (int i = 0; i < 20; i++)
			assert_delivers(i % 2 ? a : b, i % 2 ? b : a);
		for (int i = 0; i < cq->cqe; i++)
			post_recv(a);
		if (round % 2)
			DESTROY(a->qp);
		else
			move_to(a, IBV_QPS_RESET);
	}
}

TEST(a_cq_too_small_for_its_queues_is_reported)
{
	assert_says(checked(signal_more_than_the_cq_holds, CONVICTED), "error: CQ", "holds 7",
		    "8 signaled sends", "signal_more_than_the_cq_holds");
	assert_says(checked(receive_more_than_the_cq_holds, CLEAN), "warning: CQ", "8 receives");
	assert_says(checked(overrun_from_an_srq, CONVICTED), "error: CQ", "overran");
	assert_no_report(checked(stay_within_a_small_cq, CLEAN));
}

static uint32_t length, changed_byte;

static void change_a_buffer_in_flight(void)
{
	PAIR(a, b, .size = MIB);

	post_send(a, WRITE, .length = length, .flags = 0, .id = 0x77);
	a->buffer[changed_byte]++;
	perform(a, WRITE, .offset = MIB / 2);
}

static void change_buffers_when_that_is_safe(void)
{
	PAIR(a, b, .max_inline = 64);

	post_send(a, WRITE, .flags = IBV_SEND_INLINE);
	a->buffer[0]++;
	perform(a, WRITE);
	a->buffer[0]++;

	/* The answer shows that the request has been read. */
	post_recv(a, .offset = PAGE);
	post_recv(b);
	post_send(a, .flags = 0);
	expect_received(b, 0);
	perform(b);
	expect_received(a, 0);
	a->buffer[0]++;
	perform(a, WRITE);
}

TEST(a_send_buffer_that_changes_before_its_completion_is_an_error)
{
	const uint32_t cases[][2] = { { 1, 0 },	      { 63, 9 },     { 100, 99 },
				      { 4096, 2000 }, { 300001, 0 }, { 300001, 300000 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		length = cases[i][0];
		changed_byte = cases[i][1];
		assert_says(checked(change_a_buffer_in_flight, CONVICTED), "send buffer changed",
			    "wr_id 0x77", "change_a_buffer_in_flight");
	}
	changed_byte = length;
	assert_no_report(checked(change_a_buffer_in_flight, CLEAN));
	assert_no_report(checked(change_buffers_when_that_is_safe, CLEAN));
}

static bool has_reported(void)
{
	struct stat status;

	return !fstat(STDERR_FILENO, &status) && status.st_size;
}

static void *acknowledge_late(void *cq)
{
	wait_for(has_reported());
	ibv_ack_cq_events(cq, 1);
	return NULL;
}

static void destroy_before_acknowledging(void)
{
	struct ibv_comp_channel *channel = OWN(ibv_create_comp_channel(context()));
	struct ibv_cq *cq = OWN(ibv_create_cq(context(), 64, NULL, channel, 0)), *signaled;
	struct endpoint *a = make_endpoint(.send_cq = cq), *b = make_endpoint();
	pthread_t thread;
	void *unused;

	connect_pair(a, b);
	assert_ok(ibv_req_notify_cq(cq, 0));
	perform(a, WRITE);
	assert_ok(ibv_get_cq_event(channel, &signaled, &unused));
	DESTROY(a->qp);
	assert_ok(ftruncate(STDERR_FILENO, lseek(STDERR_FILENO, 0, SEEK_SET)));
	assert_ok(pthread_create(&thread, NULL, acknowledge_late, cq));
	DESTROY(cq);
	assert_ok(pthread_join(thread, NULL));
}

TEST(a_destroy_that_waits_for_events_says_why)
{
	assert_says(checked(destroy_before_acknowledging, CLEAN), "warning: CQ destroy waits",
		    "1 were read", "ibv_ack_cq_events", "destroy_before_acknowledging");
}

static void leak_at_close(void)
{
	/* The provider's memory for them leaks too. */
	static void *volatile leaked[4];
	struct ibv_context *other = open_context();

	leaked[0] = ibv_alloc_pd(other);
	leaked[1] = ibv_reg_mr(leaked[0], map(PAGE), PAGE, 0);
	leaked[2] = ibv_reg_mr(leaked[0], map(PAGE), PAGE, 0);
	leaked[3] = ibv_create_cq(other, 1, NULL, NULL, 0);
	assert_int_equal(ibv_dealloc_pd(leaked[0]), EBUSY);
	DESTROY(other);
}

TEST(objects_leaked_at_close_are_a_warning, plain)
{
	assert_says(checked(leak_at_close, CLEAN), "warning: leak", "1 PD", "leak_at_close",
		    "2 MRs", "leak_at_close", "1 CQ");
}

static void post_empty_sges(void)
{
	PAIR(a, b);

	post_recv(b, .length = 0);
	perform(a, .length = 0);
	assert_int_equal(expect_received(b, 0).byte_len, 0);
}

static void post_no_sges(void)
{
	PAIR(a, b);

	post_recv(b, .num_sge = 0);
	perform(a, .num_sge = 0);
}

TEST(an_sge_of_length_zero_is_a_warning)
{
	assert_times(checked(post_empty_sges, CLEAN), "an SGE has length 0", 2);
	assert_no_report(checked(post_no_sges, CLEAN));
}

static void register_past_memlock(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	domain();
	assert_ok(syscall(SYS_capset, &header, none));
	assert_ok(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 64 * KIB, 64 * KIB }));
	make_mr(map(MIB), MIB, IBV_ACCESS_ON_DEMAND);
	DESTROY(make_mr(map(64 * KIB), 64 * KIB, 0));
	make_mr(map(64 * KIB), 64 * KIB, 0);
	make_mr(map(64 * KIB), 64 * KIB, 0);
}

TEST(registering_past_memlock_is_a_warning)
{
	assert_says(checked(register_past_memlock, CLEAN), "warning: 128 KiB", "is 64 KiB",
		    "hardware would refuse", "register_past_memlock");
}

static void fail_and_be_refused(void)
{
	PAIR(a, b);

	assert_null(ibv_create_cq(context(), 0, NULL, NULL, 0));
	post_recv(a);
	complete(a, IBV_WC_REM_ACCESS_ERR, WRITE, .remote_offset = MIB, .id = 5);
	expect_wc(a->recv_cq, 0, IBV_WC_WR_FLUSH_ERR);
}

TEST(refusals_and_error_completions_are_explained_but_are_no_fault)
{
	const char *output = checked(fail_and_be_refused, CLEAN);

	assert_says(output, "cqe is 0", "covers 65536 bytes", "wr_id 0x5", "remote access error",
		    "fail_and_be_refused", "flushed");
	assert_no_report(output);
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Contexts, protection domains, queries, fabrics and counters. */
#include <dirent.h>
#include <stdio.h>

#include "tests/lib/test.h"

TEST(port_is_active_infiniband)
{
	struct ibv_port_attr port = port_attr();

	needs_uhca0("promises these attributes");
	assert_int_equal(context()->device->node_type, IBV_NODE_CA);
	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	assert_int_equal(port.link_layer, IBV_LINK_LAYER_INFINIBAND);
	assert_int_equal(port.active_mtu, IBV_MTU_4096);
	assert_int_equal(port.max_msg_sz, 2 * GIB);
	assert_in_range(port.lid, 1, 0xbfff);
}

TEST(ports_that_do_not_exist_are_refused)
{
	struct ibv_port_attr port;

	assert_int_equal(ibv_query_port(context(), 0, &port), EINVAL);
	assert_int_equal(
		ibv_query_port(context(), device_attr().orig_attr.phys_port_cnt + 1, &port),
		EINVAL);
}

TEST(old_and_new_device_queries_agree)
{
	struct ibv_device_attr old, new = device_attr().orig_attr;

	assert_ok(ibv_query_device(context(), &old));
	assert_string_equal(old.fw_ver, new.fw_ver);
	assert_int_equal(old.node_guid, ibv_get_device_guid(context()->device));
	assert_int_equal(old.node_guid, new.node_guid);
	assert_int_equal(old.max_qp_wr, new.max_qp_wr);
	assert_int_equal(old.device_cap_flags, new.device_cap_flags);
}

TEST(gid_queries_agree)
{
	struct ibv_gid_entry entry, table[16];
	union ibv_gid gid;

	assert_ok(ibv_query_gid(context(), PORT, 0, &gid));
	assert_int_equal(be64toh(gid.global.subnet_prefix), 0xfe80000000000000);
	assert_ok(ibv_query_gid_ex(context(), PORT, 0, &entry, 0));
	assert_memory_equal(&entry.gid, &gid, sizeof(gid));
	assert_int_equal(entry.port_num, PORT);
	assert_in_range(ibv_query_gid_table(context(), table, ARRAY_SIZE(table), 0), 1, 16);
	assert_memory_equal(&table[0], &entry, sizeof(entry));
	assert_int_not_equal(ibv_query_gid_ex(context(), PORT, port_attr().gid_tbl_len, &entry, 0),
			     0);
	assert_int_not_equal(ibv_query_gid_ex(context(), PORT + 1, 0, &entry, 0), 0);
	assert_true(ibv_query_gid_table(context(), table, 0, 0) < 0);
}

TEST(default_pkey_is_first_in_the_table)
{
	__be16 pkey;

	assert_ok(ibv_query_pkey(context(), PORT, 0, &pkey));
	assert_int_equal(pkey, 0xffff);
	assert_int_equal(ibv_get_pkey_index(context(), PORT, pkey), 0);
	assert_int_equal(ibv_query_pkey(context(), PORT, port_attr().pkey_tbl_len, &pkey), -1);
}

TEST(domain_in_use_cannot_be_freed)
{
	struct ibv_mr *mr = make_mr(map(PAGE), PAGE, 0);
	struct ibv_srq *srq;
	struct endpoint *ep;

	assert_int_equal(ibv_dealloc_pd(domain()), EBUSY);
	srq = make_srq(1);
	DESTROY(mr);
	assert_int_equal(ibv_dealloc_pd(domain()), EBUSY);
	ep = make_endpoint();
	DESTROY(srq);
	DESTROY(ep->mr);
	assert_int_equal(ibv_dealloc_pd(domain()), EBUSY);
}

TEST(qps_of_two_contexts_can_talk)
{
	struct ibv_context *second = open_context();
	struct endpoint *a = make_endpoint(), *b = make_endpoint(.pd = OWN(ibv_alloc_pd(second)));

	connect_pair(a, b);
	assert_delivers(a, b);
	assert_delivers(b, a);
}

TEST(closing_one_context_leaves_the_others_working)
{
	struct ibv_context *first = open_context();

	PAIR(a, b);
	DESTROY(first);
	assert_delivers(a, b);
}

TEST(objects_of_another_context_are_refused)
{
	struct ibv_cq *cq = OWN(ibv_create_cq(open_context(), 1, NULL, NULL, 0));
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_RC
	};

	assert_refused(ibv_create_qp(domain(), &init), EINVAL);
}

static int count_entries(const char *path)
{
	DIR *directory = opendir(path);
	int count = 0;

	assert_non_null(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static void use_and_close_device(void)
{
	PAIR(a, b);
	assert_delivers(a, b);
	destroy_owned();
}

TEST(opening_and_closing_again_and_again_leaks_no_file_or_thread)
{
	int files, threads;

	use_and_close_device();
	files = count_entries("/proc/self/fd");
	threads = count_entries("/proc/self/task");
	for (int i = 0; i < 20; i++)
		use_and_close_device();
	assert_int_equal(count_entries("/proc/self/fd"), files);
	wait_for(count_entries("/proc/self/task") <= threads);
}

TEST(fabrics_are_kept_apart)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep;
	char fabric[32];

	if (peer->in_child) {
		snprintf(fabric, sizeof(fabric), "apart-%d", getpid());
		setenv("UHCA_FABRIC", fabric, 1);
	}
	needs_uhca0("has fabrics");
	/* The two QPs may get one number. The PSNs keep the sender from accepting its own message.
	 */
	ep = endpoint_to(peer, IMPATIENT, .psn = peer->in_child ? 0 : 1000);
	post_recv(ep);
	peer_sync(peer);
	if (!peer->in_child)
		complete(ep, IBV_WC_RETRY_EXC_ERR);
	peer_sync(peer);
	if (peer->in_child)
		expect_no_wc(ep->recv_cq);
}

TEST(counters_record_the_traffic)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer);

	needs_uhca0("has these counters");
	for (int i = 0; i < 10; i++)
		post_recv(ep, .length = 1000);
	peer_sync(peer);
	for (int i = 0; i < 10; i++) {
		if (peer->in_child)
			expect_received(ep, 0);
		else
			perform(ep, .length = 1000);
	}
	test_finish();
	assert_int_equal(counter("tx_messages"), 10);
	assert_int_equal(counter("rx_messages"), 10);
	assert_int_equal(counter("tx_bytes"), 10000);
	assert_int_equal(counter("rx_bytes"), 10000);
	assert_int_equal(counter("error_completions") + counter("rejected_completions"), 0);
}

TEST(counters_record_retries_and_errors)
{
	PAIR(a, b, .rnr_retry = 2);
	struct endpoint *lonely = make_endpoint(IMPATIENT);

	needs_uhca0("has these counters");
	complete(a, IBV_WC_RNR_RETRY_EXC_ERR);
	connect_to(lonely, make_endpoint()->self);
	complete(lonely, IBV_WC_RETRY_EXC_ERR);
	test_finish();
	assert_int_equal(counter("rnr_retries"), 2);
	assert_int_equal(counter("retries"), 3);
	assert_int_equal(counter("error_completions"), 2);
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A verb that fails, for want of memory or in the device, leaves nothing behind. */
#include "tests/provider/rig.h"

/* The linker sends the provider's allocations here. 0 lets them all succeed. */
static volatile unsigned int failing_allocation;

#define WRAP(name, parameters, arguments)                        \
	void *__real_##name parameters;                          \
	void *__wrap_##name parameters;                          \
	__attribute__((used)) void *__wrap_##name parameters     \
	{                                                        \
		if (failing_allocation && !--failing_allocation) \
			return NULL;                             \
		return __real_##name arguments;                  \
	}

WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size))

static struct rig rig;
static struct ibv_cq *recv_cq;
static struct ibv_xrcd *xrcd;

static void *try_pd(void)
{
	return ibv_alloc_pd(rig.context);
}

static void *try_mr(void)
{
	return ibv_reg_mr(rig.pd, &rig, sizeof(rig), 0);
}

static void *try_mw(void)
{
	return ibv_alloc_mw(rig.pd, IBV_MW_TYPE_1);
}

static void *try_ah(void)
{
	return ibv_create_ah(rig.pd, &(struct ibv_ah_attr){});
}

static void *try_cq(void)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 1,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					    .parent_domain = rig.pd };

	return ibv_create_cq_ex(rig.context, &attr);
}

static void *try_srq(void)
{
	return rig_try_srq(&rig, xrcd, 4);
}

static void *try_qp(void)
{
	struct ibv_qp_init_attr attr = { .send_cq = rig.cq,
					 .recv_cq = recv_cq,
					 .cap = { .max_send_wr = 4, .max_recv_wr = 4 },
					 .qp_type = IBV_QPT_RC };

	return ibv_create_qp(rig.pd, &attr);
}

static const struct maker {
	void *(*make)(void);
	enum owned_kind kind;
	unsigned int allocations;
} makers[] = {
	{ try_pd, OWNED_PD, 1 }, { try_mr, OWNED_MR, 1 }, { try_mw, OWNED_MW, 1 },
	{ try_ah, OWNED_AH, 1 }, { try_cq, OWNED_CQ, 2 }, { try_srq, OWNED_SRQ, 5 },
	{ try_qp, OWNED_QP, 9 },
};

static unsigned int rings_held;

static void *alloc_ring(struct ibv_pd *pd, void *context, size_t size, size_t alignment,
			uint64_t type)
{
	void *ring = aligned_alloc(alignment, size);

	assert_ptr_equal(context, &rings_held);
	rings_held += !!ring;
	return ring;
}

static void free_ring(struct ibv_pd *pd, void *context, void *ring, uint64_t type)
{
	rings_held--;
	free(ring);
}

/* In a parent domain, which at the end can be freed only if every failure let go of it. */
static void set_up(void)
{
	struct ibv_parent_domain_init_attr attr = {
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = alloc_ring,
		.free = free_ring,
		.pd_context = &rings_held,
	};

	rig = rig_open(8);
	recv_cq = rig_cq(&rig, 8);
	xrcd = rig_xrcd(&rig);
	attr.pd = rig.pd;
	rig.pd = OWN(ibv_alloc_parent_domain(rig.context, &attr));
}

static void expect_clean_failure(const struct maker *maker, int error)
{
	unsigned int objects = mock.objects;

	assert_refused(maker->make(), error);
	assert_int_equal(mock.objects, objects);
	assert_int_equal(rings_held, 0);
}

TEST(each_allocation_may_fail)
{
	set_up();
	for (const struct maker *maker = makers; maker < makers + ARRAY_SIZE(makers); maker++) {
		for (unsigned int nth = 1; nth <= maker->allocations; nth++) {
			failing_allocation = nth;
			expect_clean_failure(maker, ENOMEM);
		}
		/* There are no more than those; and the number that was issued is free again. */
		failing_allocation = maker->allocations + 1;
		void *object = maker->make();

		failing_allocation = 0;
		DESTROY(own(object, maker->kind, "an object, after failures"));
	}
}

TEST(device_may_refuse)
{
	set_up();
	for (size_t i = 0; i < ARRAY_SIZE(makers); i++) {
		mock.next_error = EPERM;
		expect_clean_failure(&makers[i], EPERM);
	}
}

TEST(failed_resize_keeps_the_old_rings)
{
	struct ibv_srq_attr larger = { .max_wr = 64 };
	struct queue queue;

	set_up();
	rig.cq = OWN((struct ibv_cq *)try_cq());
	queue = rig_queue(&rig, XRC_QUEUE, 4);
	queue_post(&queue, 0, 4);
	queue_complete(&queue, 1);

	for (unsigned int nth = 1; nth <= 2; nth++) {
		failing_allocation = nth;
		assert_int_equal(ibv_modify_srq(queue.srq, &larger, IBV_SRQ_MAX_WR), ENOMEM);
	}
	mock.next_error = EPERM;
	assert_int_equal(ibv_modify_srq(queue.srq, &larger, IBV_SRQ_MAX_WR), EPERM);
	failing_allocation = 1;
	assert_int_equal(ibv_resize_cq(rig.cq, 64), ENOMEM);
	mock.next_error = EPERM;
	assert_int_equal(ibv_resize_cq(rig.cq, 64), EPERM);

	assert_int_equal(rings_held, 2);
	assert_int_equal(rig.cq->cqe, 1);
	assert_int_equal(queue_post(&queue, 4, 1), 0);
	rig_expect(&rig, 0, 1);
	queue_complete(&queue, 1);
	rig_expect(&rig, 1, 1);
}

TEST(oversized_queue_is_refused_before_any_allocation)
{
	static const struct ibv_qp_cap caps[] = {
		{ .max_send_wr = MOCK_MAX_WR + 1 },	    { .max_recv_wr = UINT32_MAX },
		{ .max_send_sge = MOCK_MAX_SGE + 1 },	    { .max_recv_sge = 1U << 28 },
		{ .max_inline_data = MOCK_MAX_INLINE + 1 },
	};
	struct ibv_srq_init_attr srq = { .attr.max_wr = UINT32_MAX };
	unsigned int commands;

	set_up();
	commands = mock.commands;
	failing_allocation = 1;
	for (size_t i = 0; i < ARRAY_SIZE(caps); i++) {
		struct ibv_qp_init_attr attr = {
			.send_cq = rig.cq, .recv_cq = rig.cq, .cap = caps[i], .qp_type = IBV_QPT_RC
		};

		assert_refused(ibv_create_qp(rig.pd, &attr), EINVAL);
	}
	assert_refused(ibv_create_srq(rig.pd, &srq), EINVAL);
	assert_refused(ibv_create_cq(rig.context, INT32_MAX, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(rig.context, -1, NULL, NULL, 0), EINVAL);
	assert_int_equal(failing_allocation, 1);
	failing_allocation = 0;
	assert_int_equal(mock.commands, commands);
}

TEST(object_of_another_context_is_refused)
{
	struct rig other = rig_open(1);

	set_up();
	recv_cq = other.cq;
	assert_refused(try_qp(), EINVAL);
	xrcd = rig_xrcd(&other);
	assert_refused(try_srq(), EINVAL);
	rig.context = other.context;
	assert_refused(try_cq(), EINVAL);
}

/* As in a forked child, for which the device reports no events. */
TEST(destroy_does_not_wait_when_more_was_acknowledged)
{
	struct ibv_cq *cq;

	set_up();
	cq = try_cq();
	ibv_ack_cq_events(cq, 3);
	assert_ok(ibv_destroy_cq(cq));
}

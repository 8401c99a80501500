/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finds the private layouts by experiment, because the private ABI's number does not fix them: the
 * table of operations is sorted by name, and has grown in the middle under one number. All
 * experiments run on a scratch context that belongs to no device.
 */
#include <dlfcn.h>
#include <errno.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "providers/uhca/abi/library.h"
#include "util/util.h"

/* Several times any struct that the library has had. */
#define SCRATCH_SIZE 4096
#define SCRATCH_ALIGNMENT 16

struct uhca_library uhca_library;

static const int known_abi_numbers[] = { UHCA_PRIVATE_ABI_NUMBERS };

/* The library's own public functions: a preloaded wrapper must not see the scratch context. */
static struct {
	int (*close_device)(struct ibv_context *context);
	int (*query_port)(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
	int (*data_in_order)(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags);
	struct ibv_qp_ex *(*qp_to_qp_ex)(struct ibv_qp *qp);
} public;

static bool find_symbols(void *library)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_abi_numbers) && !uhca_library.register_driver;
	     i++) {
		char name[32];

		snprintf(name, sizeof(name), "verbs_register_driver_%d", known_abi_numbers[i]);
		uhca_library.register_driver = dlsym(library, name);
	}
	uhca_library.alloc_context = dlsym(library, "_verbs_init_and_alloc_context");
	uhca_library.set_ops = dlsym(library, "verbs_set_ops");
	uhca_library.uninit_context = dlsym(library, "verbs_uninit_context");
	public.close_device = dlsym(library, "ibv_close_device");
	public.query_port = dlsym(library, "ibv_query_port");
	public.qp_to_qp_ex = dlsym(library, "ibv_qp_to_qp_ex");
	public.data_in_order = dlsym(library, "ibv_query_qp_data_in_order"); /* optional */

	return uhca_library.register_driver && uhca_library.alloc_context && uhca_library.set_ops &&
	       uhca_library.uninit_context && public.close_device && public.query_port &&
	       public.qp_to_qp_ex;
}

/*
 * A slot's number is read one bit at a time. In round N each slot of the table holds the stub for
 * bit N of its own number, and each operation reveals which of the two stubs it got.
 */
static int stub_called;

static intptr_t zero_stub(void)
{
	stub_called = 0;
	return 0;
}

static intptr_t one_stub(void)
{
	stub_called = 1;
	return 0;
}

static void call_free_context(struct ibv_context *context)
{
	public.close_device(context);
}

static void call_query_port(struct ibv_context *context)
{
	union {
		struct ibv_port_attr attr;
		char room[SCRATCH_SIZE];
	} port;

	public.query_port(context, 1, &port.attr);
}

static void call_data_in_order(struct ibv_context *context)
{
	struct ibv_qp qp = { .context = context };

	if (public.data_in_order)
	public.data_in_order(&qp, IBV_WR_RDMA_WRITE, 0);
}

/* An operation shows in a public field, at this offset from the ibv_context, or must be called. */
struct witness {
	ptrdiff_t field;
	void (*call)(struct ibv_context *context);
};

#define IN_CONTEXT(field) offsetof(struct ibv_context, ops.field)
#define IN_EXTENSION(field)                                 \
	((ptrdiff_t)offsetof(struct verbs_context, field) - \
	 (ptrdiff_t)offsetof(struct verbs_context, context))
#define INLINE(name) [OP_INDEX(name)] = { IN_CONTEXT(name) }
#define COMPAT(name) [OP_INDEX(name)] = { IN_CONTEXT(_compat_##name) }
#define EXTENDED(name) [OP_INDEX(name)] = { IN_EXTENSION(name) }

/* All but create_cq_ex, which shows only on an open device. */
static const struct witness witnesses[OP_COUNT] = {
	[OP_INDEX(free_context)] = { .call = call_free_context },
	[OP_INDEX(query_port)] = { .call = call_query_port },
	[OP_INDEX(query_qp_data_in_order)] = { .call = call_data_in_order },
	INLINE(alloc_mw),
	INLINE(bind_mw),
	INLINE(dealloc_mw),
	INLINE(poll_cq),
	INLINE(post_recv),
	INLINE(post_send),
	INLINE(post_srq_recv),
	INLINE(req_notify_cq),
	COMPAT(alloc_pd),
	COMPAT(async_event),
	COMPAT(attach_mcast),
	COMPAT(cq_event),
	COMPAT(create_ah),
	COMPAT(create_cq),
	COMPAT(create_qp),
	COMPAT(create_srq),
	COMPAT(dealloc_pd),
	COMPAT(dereg_mr),
	COMPAT(destroy_ah),
	COMPAT(destroy_cq),
	COMPAT(destroy_qp),
	COMPAT(destroy_srq),
	COMPAT(detach_mcast),
	COMPAT(modify_qp),
	COMPAT(modify_srq),
	COMPAT(query_qp),
	COMPAT(query_srq),
	COMPAT(reg_mr),
	COMPAT(rereg_mr),
	COMPAT(resize_cq),
	EXTENDED(advise_mr),
	EXTENDED(alloc_dm),
	EXTENDED(alloc_parent_domain),
	EXTENDED(alloc_td),
	EXTENDED(close_xrcd),
	EXTENDED(create_qp_ex),
	EXTENDED(create_srq_ex),
	EXTENDED(dealloc_td),
	EXTENDED(free_dm),
	EXTENDED(get_srq_num),
	EXTENDED(modify_cq),
	EXTENDED(open_qp),
	EXTENDED(open_xrcd),
	EXTENDED(query_device_ex),
	EXTENDED(query_rt_values),
	EXTENDED(reg_dm_mr),
};

/* Returns the bit of the stub that the operation has, or -1 if it has neither. */
static int observe(struct ibv_context *context, const struct witness *witness)
{
	any_fn function;

	if (witness->call) {
		stub_called = -1;
		witness->call(context);
		return stub_called;
	}
	memcpy(&function, (char *)context + witness->field, sizeof(function));
	if (function == (any_fn)zero_stub)
		return 0;
	return function == (any_fn)one_stub ? 1 : -1;
}

static int find_slot(struct ibv_context *context, const struct witness *witness)
{
	int slot = 0;

	for (int bit = 0; bit < SLOT_BITS; bit++) {
		any_fn table[LIBRARY_SLOTS];
		int seen;

		for (int i = 0; i < LIBRARY_SLOTS; i++)
			table[i] = i >> bit & 1 ? (any_fn)one_stub : (any_fn)zero_stub;
		uhca_library.set_ops((char *)context - uhca_library.context_offset, table);
		seen = observe(context, witness);
		if (seen < 0)
			return NO_SLOT;
		slot |= seen << bit;
	}
	return slot;
}

static const char *find_slots(struct ibv_context *context)
{
	static const struct witness create_flow = { IN_EXTENSION(ibv_create_flow) };
	int *slots = uhca_library.slots;
	bool taken[LIBRARY_SLOTS] = { false };

	for (size_t op = 0; op < OP_COUNT; op++)
		if (op != OP_INDEX(create_cq_ex))
			slots[op] = find_slot(context, &witnesses[op]);

	/* By name it lies between these two, which must leave exactly one slot for it. */
	slots[OP_INDEX(create_cq_ex)] = slots[OP_INDEX(create_cq)] + 1;
	if (find_slot(context, &create_flow) != slots[OP_INDEX(create_cq_ex)] + 1)
		return "its table of operations is not in the known order";

	for (size_t op = 0; op < OP_COUNT; op++) {
		/* Older libraries lack this verb, and on some processors they never pass it on. */
		if (slots[op] == NO_SLOT && op == OP_INDEX(query_qp_data_in_order))
			continue;
		if (slots[op] == NO_SLOT)
			return "an operation is missing from its table";
		if (taken[slots[op]])
			return "two operations share a place in its table";
		taken[slots[op]] = true;
	}
	return NULL;
}

/* struct verbs_context grows at the front, and ends with its own size and the ibv_context. */
static struct ibv_context *find_context(char *scratch, const struct ibv_device *device)
{
	for (size_t offset = -IN_EXTENSION(advise_mr);
	     offset + sizeof(struct ibv_context) <= SCRATCH_SIZE; offset += sizeof(void *)) {
		struct ibv_context *context = (void *)(scratch + offset);
		size_t size;

		memcpy(&size, (char *)context + IN_EXTENSION(sz), sizeof(size));
		if (context->device == device && size == offset + sizeof(*context) &&
		    context->abi_compat == __VERBS_ABI_IS_EXTENDED) {
			uhca_library.context_offset = offset;
			return context;
		}
	}
	return NULL;
}

static const char *probe_context(void)
{
	struct library_device device = { 0 };
	struct ibv_context *context;
	const char *problem;
	char *scratch;

	/* Wherever the reference count is, it never reaches zero, so the device is never freed. */
	memset(device.library, 1, sizeof(device.library));
	scratch = uhca_library.alloc_context(&device.ibv, -1, SCRATCH_SIZE, NULL,
					     RDMA_DRIVER_UNKNOWN);
	if (!scratch)
		return "it could not allocate a context";

	context = find_context(scratch, &device.ibv);
	problem = context ? find_slots(context) : "its context has an unknown layout";
	uhca_library.uninit_context(scratch);
	free(scratch);
	return problem;
}

/* The mask follows ibv_qp_ex, which grows at the end. */
static const char *probe_qp(void)
{
	_Alignas(SCRATCH_ALIGNMENT) uint32_t scratch[SCRATCH_SIZE / sizeof(uint32_t)] = { 0 };
	struct ibv_qp *qp = (void *)scratch;

	if (public.qp_to_qp_ex(qp))
		return "it takes every QP for an extended one";

	/* Leave room for the pointer that follows the mask. */
	for (size_t offset = QP_BUILDERS_END;
	     offset + 2 * sizeof(void *) <= sizeof(struct uhca_abi_qp);
	     offset += sizeof(uint32_t)) {
		scratch[offset / sizeof(uint32_t)] = QP_IS_EXTENDED;
		if (public.qp_to_qp_ex(qp) == (void *)qp) {
			uhca_library.qp_mask_offset = offset;
			return NULL;
		}
	}
	return "its QP has an unknown layout";
}

const char *uhca_library_discover(void)
{
	void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
	int saved_errno = errno;
	const char *problem;

	if (!library)
		return "it is not loaded as libibverbs.so.1";

	problem = find_symbols(library) ? probe_qp() : "its private ABI is unknown";
	if (!problem)
		problem = probe_context();

	/* The program's next dlerror() must not report the symbols that were only tried. */
	dlerror();
	dlclose(library);
	errno = saved_errno;
	return problem;
}

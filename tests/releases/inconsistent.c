// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Registration against a libibverbs that is not as expected. The linker sends the provider's
 * dlsym() calls here, where one function of the real library is withheld or made to misbehave.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "providers/uhca/abi/library.h"
#include "tests/lib/test.h"

void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name);

static const char *replaced_prefix;
static void *replacement, *original;

void *__wrap_dlsym(void *library, const char *name)
{
	void *symbol = __real_dlsym(library, name);

	if (!symbol || strncmp(name, replaced_prefix, strlen(replaced_prefix)) != 0)
		return symbol;
	original = symbol;
	return replacement;
}

static const void *match_nothing(const char *name, uint32_t driver_id)
{
	test_fail("offered a device named '%s'", name);
}

static int errors, real_stderr;

static bool register_with(const char *prefix, void *function)
{
	static const struct uhca_abi_ops ops;
	static const struct uhca_abi_driver driver = { .match = match_nothing, .ops = &ops };

	replaced_prefix = prefix;
	replacement = function;
	errors = memfd_create("errors", 0);
	real_stderr = dup(STDERR_FILENO);
	dup2(errors, STDERR_FILENO);
	return uhca_abi_register(&driver);
}

static void expect_one_line(const char *cause)
{
	char text[1024] = "";

	dup2(real_stderr, STDERR_FILENO);
	assert_true(pread(errors, text, sizeof(text) - 1, 0) > 0);
	require(strstr(text, "cannot use this libibverbs") && strstr(text, cause) &&
			strchr(text, '\n') == text + strlen(text) - 1,
		"expected one line with '%s', got: %s", cause, text);
}

static void expect_refusal(const char *prefix, void *function, const char *cause)
{
	bool registered = register_with(prefix, function);

	expect_one_line(cause);
	assert_false(registered);
}

TEST(unknown_abi_number)
{
	expect_refusal("verbs_register_driver_", NULL, "private ABI is unknown");
}

TEST(missing_private_symbol)
{
	expect_refusal("verbs_set_ops", NULL, "private ABI is unknown");
}

static void set_ops_reversed(void *context, const any_fn *table)
{
	any_fn reversed[LIBRARY_SLOTS];

	for (int i = 0; i < LIBRARY_SLOTS; i++)
		reversed[i] = table[LIBRARY_SLOTS - 1 - i];
	((typeof(set_ops_reversed) *)original)(context, reversed);
}

TEST(table_in_another_order)
{
	expect_refusal("verbs_set_ops", set_ops_reversed, "not in the known order");
}

static struct ibv_context_ops *set_ops_as_usual(void *context, const any_fn *table)
{
	((typeof(set_ops_reversed) *)original)(context, table);
	return &((struct ibv_context *)((char *)context + uhca_library.context_offset))->ops;
}

static void set_ops_but_poll(void *context, const any_fn *table)
{
	set_ops_as_usual(context, table)->poll_cq = NULL;
}

TEST(operation_missing)
{
	expect_refusal("verbs_set_ops", set_ops_but_poll, "an operation is missing");
}

static void set_ops_sharing(void *context, const any_fn *table)
{
	struct ibv_context_ops *ops = set_ops_as_usual(context, table);

	memcpy(&ops->post_send, &ops->post_recv, sizeof(ops->post_send));
}

TEST(operations_share_a_slot)
{
	expect_refusal("verbs_set_ops", set_ops_sharing, "share a place");
}

static void *alloc_unmarked(struct ibv_device *device, int fd, size_t size, void *offset,
			    uint32_t driver_id)
{
	void **words = ((typeof(alloc_unmarked) *)original)(device, fd, size, offset, driver_id);

	/* The mark is the context's last word. */
	for (size_t i = size / sizeof(*words); i--;) {
		if (words[i] == __VERBS_ABI_IS_EXTENDED) {
			words[i] = NULL;
			break;
		}
	}
	return words;
}

TEST(context_of_another_layout)
{
	expect_refusal("_verbs_init_and_alloc_context", alloc_unmarked,
		       "context has an unknown layout");
}

static void *return_null(void)
{
	return NULL;
}

TEST(qp_of_another_layout)
{
	expect_refusal("ibv_qp_to_qp_ex", return_null, "QP has an unknown layout");
}

static void offer_garbage(const void *record)
{
	const struct {
		const char *name;
		uint32_t kernel_abis[2];
		const void *tables[2];
		bool (*match)(void *device);
	} *driver = record;
	char device[4096];

	memset(device, '/', sizeof(device));
	for (int i = 0; i < 2; i++)
		assert_false(driver->match(device));
}

TEST(device_record_of_another_layout)
{
	register_with("verbs_register_driver_", offer_garbage);
	expect_one_line("record of a device has an unknown layout");
}

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Who serves a Soft-RoCE device. libibverbs loads every provider before it offers a device to any,
 * and then asks them in directory order. Yielding whenever the stock provider is loaded gives one
 * answer in every order.
 */
#include <link.h>
#include <string.h>

#include "providers/uhca/rxe/rxe.h"
#include "util/log.h"

static int is_stock_provider(struct dl_phdr_info *object, size_t size, void *unused)
{
	static const char stem[] = "librxe-rdmav";

	return !strncmp(basename(object->dlpi_name), stem, strlen(stem));
}

bool uhca_rxe_claim(const char *name)
{
	if (dl_iterate_phdr(is_stock_provider, NULL)) {
		uhca_explain("%s: left to the stock provider; see 'uhca rxe on'", name);
		return false;
	}
	uhca_explain("%s: served by uhca", name);
	return true;
}

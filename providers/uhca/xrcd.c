// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "providers/uhca/xrcd.h"

struct ibv_xrcd *uhca_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	const uint32_t fields = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
	struct ib_uverbs_open_xrcd request = { .fd = attr->fd, .oflags = attr->oflags };
	struct ib_uverbs_open_xrcd_resp response = {};
	struct uhca_xrcd *xrcd;
	int err;

	err = check_supported("XRC domain", "comp_mask", attr->comp_mask, fields);
	err = err ?: check_required("XRC domain", attr->comp_mask, fields);
	if (err)
		return fail_with(err);
	xrcd = alloc_object("XRC domain", sizeof(*xrcd));
	if (!xrcd)
		return NULL;
	if (execute(context, IB_USER_VERBS_CMD_OPEN_XRCD, EXCHANGE(request, response), NO_PAYLOAD))
		return discard(xrcd);
	xrcd->ibv.context = context;
	xrcd->handle = response.xrcd_handle;
	return &xrcd->ibv;
}

int uhca_close_xrcd(struct ibv_xrcd *xrcd)
{
	struct ib_uverbs_close_xrcd request = { .xrcd_handle = to_xrcd(xrcd)->handle };

	return destroy_object(xrcd->context, IB_USER_VERBS_CMD_CLOSE_XRCD, REQUEST(request), xrcd);
}

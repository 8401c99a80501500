// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "providers/uhca/ah.h"

#include <string.h>

#include "providers/uhca/pd.h"

/* The three forms of an address name their fields alike, and lay them out differently. */
#define COPY_LOCAL_PART(to, from)                          \
	do {                                               \
		(to).dlid = (from).dlid;                   \
		(to).sl = (from).sl;                       \
		(to).src_path_bits = (from).src_path_bits; \
		(to).static_rate = (from).static_rate;     \
		(to).is_global = (from).is_global;         \
		(to).port_num = (from).port_num;           \
	} while (0)

#define COPY_GLOBAL_PART(to, from)                                       \
	do {                                                             \
		memcpy(&(to).dgid, &(from).dgid, sizeof(union ibv_gid)); \
		(to).flow_label = (from).flow_label;                     \
		(to).sgid_index = (from).sgid_index;                     \
		(to).hop_limit = (from).hop_limit;                       \
		(to).traffic_class = (from).traffic_class;               \
	} while (0)

struct ib_uverbs_qp_dest encode_path(const struct ibv_ah_attr *attr)
{
	struct ib_uverbs_qp_dest path = {};

	COPY_LOCAL_PART(path, *attr);
	if (attr->is_global)
		COPY_GLOBAL_PART(path, attr->grh);
	return path;
}

struct ibv_ah_attr decode_path(const struct ib_uverbs_qp_dest *path)
{
	struct ibv_ah_attr attr = {};

	COPY_LOCAL_PART(attr, *path);
	COPY_GLOBAL_PART(attr.grh, *path);
	return attr;
}

struct ibv_ah *uhca_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct uhca_ah *ah = alloc_object("AH", sizeof(*ah));
	struct ib_uverbs_create_ah request = { .user_handle = (uintptr_t)ah,
					       .pd_handle = pd->handle };
	struct ib_uverbs_create_ah_resp response = {};
	struct uhca_create_resp created = {};

	if (!ah)
		return NULL;
	COPY_LOCAL_PART(request.attr, *attr);
	if (attr->is_global)
		COPY_GLOBAL_PART(request.attr.grh, attr->grh);
	if (execute(pd->context, IB_USER_VERBS_CMD_CREATE_AH, EXCHANGE(request, response),
		    RESPONSE(created)))
		return discard(ah);
	ah->ibv = (struct ibv_ah){ .context = pd->context,
				   .pd = pd_hold(pd),
				   .handle = response.ah_handle };
	ah->number = created.doorbell;
	return &ah->ibv;
}

int uhca_destroy_ah(struct ibv_ah *ah)
{
	struct ib_uverbs_destroy_ah request = { .ah_handle = ah->handle };

	return destroy_in_pd(ah->pd, IB_USER_VERBS_CMD_DESTROY_AH, REQUEST(request), ah);
}

/* The requests to attach and to detach have one layout. */
static int change_membership(struct ibv_qp *qp, uint32_t op, const union ibv_gid *gid, uint16_t lid)
{
	struct ib_uverbs_attach_mcast request = { .qp_handle = qp->handle, .mlid = lid };

	memcpy(request.gid, gid->raw, sizeof(request.gid));
	return execute(qp->context, op, REQUEST(request), NO_PAYLOAD);
}

int uhca_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return change_membership(qp, IB_USER_VERBS_CMD_ATTACH_MCAST, gid, lid);
}

int uhca_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return change_membership(qp, IB_USER_VERBS_CMD_DETACH_MCAST, gid, lid);
}

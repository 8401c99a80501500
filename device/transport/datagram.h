/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Global addresses, and the header that carries them in a datagram. */
#ifndef UHCA_DEVICE_TRANSPORT_DATAGRAM_H
#define UHCA_DEVICE_TRANSPORT_DATAGRAM_H

#include <rdma/ib_user_verbs.h>
#include <string.h>

#include "device/identity.h"
#include "util/util.h"

/* A request's Q_Key with this bit stands for the QP's own. */
#define QKEY_USE_OWN (1U << 31)

#define GRH_VERSION 6U
#define GRH_NEXT_HEADER_IBA 0x1b
/* What a GRH counts beside the payload on a real wire: BTH, DETH and ICRC. */
#define DATAGRAM_OVERHEAD 24

static inline bool gid_is_at(const uint8_t gid[16], uint16_t lid)
{
	union ibv_gid expected = gid_of_lid(lid);

	return !memcmp(gid, &expected, sizeof(expected));
}

static inline struct ibv_grh make_grh(const struct ib_uverbs_global_route *route, uint32_t length)
{
	struct ibv_grh grh = {
		.version_tclass_flow = htobe32(GRH_VERSION << 28 | route->traffic_class << 20 |
					       (route->flow_label & 0xfffff)),
		.paylen = htobe16(align_up(length, 4) + DATAGRAM_OVERHEAD),
		.next_hdr = GRH_NEXT_HEADER_IBA,
		.hop_limit = route->hop_limit,
		.sgid = gid_of_lid(identity_lid()),
	};

	memcpy(&grh.dgid, route->dgid, sizeof(grh.dgid));
	return grh;
}

#endif

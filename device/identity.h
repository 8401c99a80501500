/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Who the device is on its fabric. Constant in a process; needs no lock and no open context. */
#ifndef UHCA_DEVICE_IDENTITY_H
#define UHCA_DEVICE_IDENTITY_H

#include <endian.h>
#include <infiniband/verbs.h>

#include "util/network.h"

#define UHCA_PORT 1
#define UHCA_GIDS 1
#define UHCA_PKEYS 1
#define UHCA_PKEY 0xffff
#define UHCA_MTU 4096

/* A locally administered EUI-64: "uhca" in ASCII, then the LID. */
#define UHCA_GUID_BASE 0x0200756863610000ULL
/* The same on every host, as libibverbs reads it from the static sysfs tree. */
#define UHCA_NODE_GUID (UHCA_GUID_BASE | 1)
#define UHCA_SUBNET_PREFIX 0xfe80000000000000ULL

/* 0, or errno if the network's settings are invalid. The first call of any here prints why. */
int identity_check(void);
/* NULL if the fabric is this host alone. */
const struct uhca_network *identity_network(void);

/* The LID names the host. */
static inline uint16_t identity_lid(void)
{
	const struct uhca_network *network = identity_network();

	return network ? network->lid : 1;
}

static inline bool identity_shares_memory_with(uint16_t lid)
{
	return lid == identity_lid() && !(identity_network() && identity_network()->local_tcp);
}

/* Whether the LID names an address of our network. */
static inline bool identity_reaches(uint16_t lid)
{
	const struct uhca_network *network = identity_network();

	return network && lid && lid <= (~network->mask) && lid <= UHCA_LID_MAX;
}

static inline union ibv_gid gid_of_lid(uint16_t lid)
{
	return (union ibv_gid){ .global = { .subnet_prefix = htobe64(UHCA_SUBNET_PREFIX),
					    .interface_id = htobe64(UHCA_GUID_BASE | lid) } };
}

#endif

// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/transport/group.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "device/identity.h"
#include "device/link/segment.h"
#include "device/transport/peer.h"
#include "util/log.h"

/* A place in the list belongs to the process that has the claim of its number. */
struct roster {
	uint64_t id;
	_Atomic uint32_t end; /* no later place was ever used */
	_Atomic uint32_t qpn[UHCA_MAX_GROUP_QPS];
};

struct group {
	struct segment segment;
	bool ours[UHCA_MAX_GROUP_QPS];
};

static int furnish(void *memory, int fds[NAME_FDS_MAX])
{
	struct roster *roster = memory;

	roster->id = monotonic_ns() ^ (uintptr_t)memory << 16;
	return 0;
}

static const struct segment_kind group_kind = {
	.name = "multicast group",
	.limit = UHCA_MAX_GROUPS,
	.private_size = sizeof(struct group),
	.shared_size = sizeof(struct roster),
	.files = SEGMENT_EXTRA,
	.furnish = furnish,
};

static struct roster *roster_of(const struct group *group)
{
	return group->segment.memory;
}

static void name_group(char name[NAME_LENGTH_MAX + 1], const uint8_t gid[16], uint16_t lid)
{
	name += sprintf(name, "mc/%04x/", lid);
	for (int i = 0; i < 16; i++)
		name += sprintf(name, "%02x", gid[i]);
}

int group_check_fabric(void)
{
	if (!identity_network())
		return 0;
	uhca_error("multicast does not cross hosts, and so is off with --network");
	return EOPNOTSUPP;
}

int group_join(const uint8_t gid[16], uint16_t lid, struct group **group)
{
	char name[NAME_LENGTH_MAX + 1];
	struct segment *segment;
	int error;

	name_group(name, gid, lid);
	error = group_check_fabric() ?: segment_join(&group_kind, name, O_CREAT, &segment);
	if (!error)
		*group = container_of(segment, struct group, segment);
	return error;
}

void group_leave(struct group *group)
{
	segment_leave(&group->segment);
}

static int claim_place(struct group *group, uint32_t place)
{
	return group->ours[place] ? EAGAIN : segment_claim(&group->segment, place, true);
}

static void vacate(struct group *group, uint32_t place)
{
	roster_of(group)->qpn[place] = 0;
	group->ours[place] = false;
	segment_unclaim(&group->segment, place);
}

int group_add(struct attachment *attachment)
{
	struct group *group = attachment->group;
	struct roster *roster = roster_of(group);
	uint32_t end = roster->end;
	uint32_t place = 0;
	int error;

	while ((error = claim_place(group, place)) == EAGAIN)
		if (++place == UHCA_MAX_GROUP_QPS)
			return uhca_refuse(ENOMEM, "QP 0x%x: a multicast group can have %u QPs",
					   attachment->qp->qpn, UHCA_MAX_GROUP_QPS);
	if (error)
		return error;
	group->ours[place] = true;
	roster->qpn[place] = attachment->qp->qpn;
	while (end <= place && !atomic_compare_exchange_weak(&roster->end, &end, place + 1))
		;
	attachment->place = place;
	LIST_INSERT_HEAD(&attachment->qp->attachments, attachment, entry);
	return 0;
}

void group_remove(struct attachment *attachment)
{
	LIST_REMOVE(attachment, entry);
	vacate(attachment->group, attachment->place);
}

struct attachment *attachment_find(const struct qp *qp, const uint8_t gid[16], uint16_t lid)
{
	char name[NAME_LENGTH_MAX + 1];
	struct attachment *attachment;

	name_group(name, gid, lid);
	LIST_FOREACH(attachment, &qp->attachments, entry)
		if (!strcmp(attachment->group->segment.name, name))
			break;
	return attachment;
}

uint32_t group_next_qp(struct group *group, uint32_t *place)
{
	struct roster *roster = roster_of(group);
	uint32_t end = roster->end;

	for (; *place < MIN(end, UHCA_MAX_GROUP_QPS); ++*place) {
		uint32_t qpn = roster->qpn[*place];

		if (!qpn)
			continue;
		if (peer_for(route_to(identity_lid(), qpn), 0))
			return qpn;
		if (!claim_place(group, *place))
			vacate(group, *place);
	}
	return 0;
}

uint64_t group_id(const struct group *group)
{
	return roster_of(group)->id;
}

bool qp_is_in_group(const struct qp *qp, uint64_t id)
{
	const struct attachment *attachment;

	LIST_FOREACH(attachment, &qp->attachments, entry)
		if (group_id(attachment->group) == id)
			return true;
	return false;
}

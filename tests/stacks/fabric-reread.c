// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * fi_read() of a buffer that is deregistered, freed, allocated again and registered, round after
 * round. libfabric's cache keeps registrations, and each read must still see that round's data.
 */
#include <err.h>
#include <malloc.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS 100
#define SIZE (256 << 10)

#define MUST(call) must((int)(call), #call)

struct side {
	struct fid_ep *ep;
	struct fid_cq *cq;
	fi_addr_t address;
};

static struct fid_domain *domain;
static struct fid_av *av;
static struct side reader, target;

static void must(int result, const char *call)
{
	if (result < 0)
		errx(1, "%s: %s", call, fi_strerror(-result));
}

static struct fi_info *find_provider(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	hints->caps = FI_MSG | FI_RMA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
	MUST(fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, hints, &info));
	fi_freeinfo(hints);
	return info;
}

static void open_side(struct side *side, struct fi_info *info)
{
	char name[FI_NAME_MAX];
	size_t size = sizeof(name);

	MUST(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &side->cq,
			NULL));
	MUST(fi_endpoint(domain, info, &side->ep, NULL));
	MUST(fi_ep_bind(side->ep, &av->fid, 0));
	MUST(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(side->ep));
	MUST(fi_getname(&side->ep->fid, name, &size));
	MUST(fi_av_insert(av, name, 1, &side->address, 0, NULL));
}

/* Drives both sides, and returns whether the reader had a completion. */
static int progress(void)
{
	struct fi_cq_entry entry;
	ssize_t count;

	fi_cq_read(target.cq, &entry, 1);
	count = fi_cq_read(reader.cq, &entry, 1);
	if (count != -FI_EAGAIN)
		MUST(count);
	return count == 1;
}

static struct fid_mr *register_new(char **buffer, int value, uint64_t access)
{
	struct fid_mr *mr;

	*buffer = malloc(SIZE);
	if (!*buffer)
		err(1, "malloc");
	memset(*buffer, value, SIZE);
	MUST(fi_mr_reg(domain, *buffer, SIZE, access, 0, 0, 0, &mr, NULL));
	return mr;
}

/* Returns where the source was. */
static uintptr_t read_once(int round)
{
	char *source, *copy;
	struct fid_mr *source_mr = register_new(&source, round, FI_REMOTE_READ);
	struct fid_mr *copy_mr = register_new(&copy, 0, FI_READ);
	uintptr_t address = (uintptr_t)source;
	ssize_t result;

	while ((result = fi_read(reader.ep, copy, SIZE, fi_mr_desc(copy_mr), target.address,
				 address, fi_mr_key(source_mr), NULL)) == -FI_EAGAIN)
		progress();
	MUST(result);
	while (!progress())
		;
	if (memcmp(source, copy, SIZE) != 0)
		errx(1, "round %d read stale data", round);
	MUST(fi_close(&source_mr->fid));
	MUST(fi_close(&copy_mr->fid));
	free(source);
	free(copy);
	return address;
}

int main(void)
{
	struct fi_info *info = find_provider();
	struct fid_fabric *fabric;
	uintptr_t last = 0;
	int reused = 0;

	/* Each free() is then a munmap(). */
	mallopt(M_MMAP_THRESHOLD, SIZE / 2);
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	open_side(&reader, info);
	open_side(&target, info);
	for (int round = 1; round <= ROUNDS; round++) {
		uintptr_t address = read_once(round);

		reused += address == last;
		last = address;
	}
	printf("%d reads of %d bytes, %d at the last one's address\n", ROUNDS, SIZE, reused);
	MUST(fi_close(&reader.ep->fid));
	MUST(fi_close(&target.ep->fid));
	MUST(fi_close(&reader.cq->fid));
	MUST(fi_close(&target.cq->fid));
	MUST(fi_close(&av->fid));
	MUST(fi_close(&domain->fid));
	MUST(fi_close(&fabric->fid));
	fi_freeinfo(info);
	return 0;
}

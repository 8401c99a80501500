// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "loopback.h"

#include <err.h>
#include <errno.h>
#include <string.h>

#define PORT 1

static void *must(void *object, const char *what)
{
	if (!object)
		err(2, "%s", what);
	return object;
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **list = must(ibv_get_device_list(NULL), "ibv_get_device_list");
	struct ibv_device **device = list;
	struct ibv_context *context;

	while (*device && name && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	if (!*device)
		errx(2, "found no RDMA device %s", name ? name : "at all");
	context = must(ibv_open_device(*device), "ibv_open_device");
	ibv_free_device_list(list);
	return context;
}

static struct ibv_ah_attr path_to_self(struct ibv_context *context)
{
	struct ibv_ah_attr path = { .port_num = PORT, .grh.hop_limit = 1 };
	struct ibv_port_attr port;
	union ibv_gid gid;

	if (ibv_query_port(context, PORT, &port))
		errx(2, "ibv_query_port failed");
	path.dlid = port.lid;
	path.is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET;
	/* RoCE needs a GID. The last one in use belongs to an address of the interface. */
	for (int i = 0; path.is_global && i < port.gid_tbl_len && i < 16; i++) {
		if (!ibv_query_gid(context, PORT, i, &gid) && gid.global.interface_id) {
			path.grh.dgid = gid;
			path.grh.sgid_index = i;
		}
	}
	return path;
}

static void connect_to_self(struct ibv_qp *qp)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_attr attr = { .port_num = PORT,
				    .qp_access_flags = IBV_ACCESS_REMOTE_READ,
				    .ah_attr = path_to_self(qp->context),
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = qp->qp_num,
				    .max_dest_rd_atomic = 1,
				    .max_rd_atomic = 1,
				    .timeout = 18,
				    .retry_cnt = 7 };

	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
		attr.qp_state = steps[i].state;
		errno = ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask);
		if (errno)
			err(2, "ibv_modify_qp");
	}
}

void loopback_open(struct loopback *loop, const char *name)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .cap = { .max_send_wr = 1, .max_send_sge = 1 },
					 .sq_sig_all = 1 };

	loop->context = open_device(name);
	loop->pd = must(ibv_alloc_pd(loop->context), "ibv_alloc_pd");
	loop->cq = must(ibv_create_cq(loop->context, 4, NULL, NULL, 0), "ibv_create_cq");
	attr.send_cq = loop->cq;
	attr.recv_cq = loop->cq;
	loop->qp = must(ibv_create_qp(loop->pd, &attr), "ibv_create_qp");
	connect_to_self(loop->qp);
}

void loopback_close(struct loopback *loop)
{
	ibv_destroy_qp(loop->qp);
	ibv_destroy_cq(loop->cq);
	ibv_dealloc_pd(loop->pd);
	ibv_close_device(loop->context);
}

const char *loopback_read(struct loopback *loop, void *to, uint32_t lkey, const void *from,
			  uint32_t rkey, uint32_t length)
{
	struct ibv_sge sge = { .addr = (uintptr_t)to, .length = length, .lkey = lkey };
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_READ,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .wr.rdma = { .remote_addr = (uintptr_t)from, .rkey = rkey } };
	struct ibv_send_wr *bad;
	struct ibv_wc wc;
	int result = ibv_post_send(loop->qp, &wr, &bad);

	if (result)
		return strerror(result);
	while (!(result = ibv_poll_cq(loop->cq, 1, &wc)))
		;
	if (result < 0)
		return "ibv_poll_cq failed";
	return wc.status == IBV_WC_SUCCESS ? NULL : ibv_wc_status_str(wc.status);
}

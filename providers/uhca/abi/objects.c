/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The fields that libibverbs keeps behind memory regions and QPs. */
#include <string.h>

#include "providers/uhca/abi/library.h"

enum {
	MR_TYPE_WORD,
	MR_ACCESS_WORD
};

enum {
	MR_OF_HOST_MEMORY,
	/* The library neither re-registers it nor touches its range's fork protection. */
	MR_WITHOUT_PAGES,
};

void uhca_abi_init_mr(struct uhca_abi_mr *mr, int access)
{
	mr->library[MR_TYPE_WORD] = MR_OF_HOST_MEMORY;
	mr->library[MR_ACCESS_WORD] = access;
}

void uhca_abi_init_dm_mr(struct uhca_abi_mr *mr)
{
	mr->library[MR_TYPE_WORD] = MR_WITHOUT_PAGES;
}

bool uhca_abi_has_wr_atomic_write(void)
{
	return uhca_library.qp_mask_offset > QP_BUILDERS_END;
}

void uhca_abi_extend_qp(struct uhca_abi_qp *qp, const struct ibv_qp_ex *builders,
			uhca_abi_atomic_write_fn *wr_atomic_write)
{
	const uint32_t mask = QP_IS_EXTENDED;
	char *bytes = (char *)qp;

	memcpy(bytes + QP_BUILDERS_START, (const char *)builders + QP_BUILDERS_START,
	       QP_BUILDERS_END - QP_BUILDERS_START);
	if (uhca_abi_has_wr_atomic_write())
		memcpy(bytes + QP_BUILDERS_END, &wr_atomic_write, sizeof(wr_atomic_write));
	memcpy(bytes + uhca_library.qp_mask_offset, &mask, sizeof(mask));
}

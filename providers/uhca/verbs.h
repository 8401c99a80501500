/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Every verb that the provider has. libibverbs fails the others with EOPNOTSUPP. */
#ifndef UHCA_PROVIDER_VERBS_H
#define UHCA_PROVIDER_VERBS_H

#include "providers/uhca/abi/abi.h"

extern const struct uhca_abi_ops uhca_verbs;

#endif

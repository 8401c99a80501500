/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* How verbs check their arguments and fail. Each check returns 0, or explains and returns errno. */
#ifndef UHCA_PROVIDER_CHECKS_H
#define UHCA_PROVIDER_CHECKS_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "util/log.h"
#include "util/util.h"

/* The result of a verb that returns its error. Many programs look at errno all the same. */
static inline int report(int err)
{
	if (unlikely(err))
		errno = err;
	return err;
}

/* The result of a verb that failed to make an object. */
static inline void *fail_with(int err)
{
	errno = err;
	return NULL;
}

static inline int check_range(const char *object, const char *what, int64_t value, int64_t min,
			      int64_t max)
{
	if (value >= min && value <= max)
		return 0;
	return uhca_refuse(EINVAL,
			   "%s: %s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
			   object, what, value, min, max);
}

static inline int check_supported(const char *object, const char *what, uint64_t bits,
				  uint64_t supported)
{
	if (!(bits & ~supported))
		return 0;
	return uhca_refuse(EOPNOTSUPP, "%s: %s has %#" PRIx64 ", which is not supported", object,
			   what, bits & ~supported);
}

static inline int check_required(const char *object, uint32_t comp_mask, uint32_t required)
{
	if (!(required & ~comp_mask))
		return 0;
	return uhca_refuse(EINVAL, "%s: comp_mask lacks %#x, which is required", object,
			   required & ~comp_mask);
}

/* `owner` is the context of what `object` would use, or NULL if none was given. */
static inline int check_owner(const struct ibv_context *context, const char *object,
			      const char *what, const struct ibv_context *owner)
{
	if (!owner)
		return uhca_refuse(EINVAL, "%s: no %s was given", object, what);
	/* Handles are numbered by context, so another context's would name the wrong object. */
	if (owner != context)
		return uhca_refuse(EINVAL, "%s: the %s belongs to another context", object, what);
	return 0;
}

#define CHECK_OWNED(user, object, what, used) \
	check_owner(user, object, what, (used) ? (used)->context : NULL)

#endif

/*
 * Allocation that never returns NULL, and cleanup tied to scope.
 *
 * Running out of memory aborts the process. Bound a size that came from foreign bytes before it
 * gets here.
 */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "common/base/macros.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *old, size_t count, size_t size);
NEVER_NULL void *xmemdup(const void *data, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t max_length);
NEVER_NULL PRINTF_LIKE(1, 2) char *xasprintf(const char *format, ...);

/* One zeroed object. */
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

static inline void free_indirect(void *pointer)
{
	free(*(void **)pointer);
}

#define AUTO_FREE __attribute__((cleanup(free_indirect)))

/* For a struct on the stack: AUTO(bytes_deinit) struct bytes out = { 0 }; */
#define AUTO(deinit) __attribute__((cleanup(deinit)))

/* Moves a pointer out of a variable that would otherwise free it. */
#define TAKE(pointer)                                   \
	__extension__({                                 \
		__typeof__(pointer) taken_ = (pointer); \
		(pointer) = NULL;                       \
		taken_;                                 \
	})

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
/* libiberty has functions of these names, which print and exit; the linker must not take them. */
#define LINK_AS(name) __asm__(#name)

NEVER_NULL void *xmalloc(size_t size) LINK_AS(perfd_xmalloc);
NEVER_NULL void *xcalloc(size_t count, size_t size) LINK_AS(perfd_xcalloc);
NEVER_NULL void *xreallocarray(void *old, size_t count, size_t size) LINK_AS(perfd_xreallocarray);
NEVER_NULL void *xmemdup(const void *data, size_t size) LINK_AS(perfd_xmemdup);
NEVER_NULL char *xstrdup(const char *text) LINK_AS(perfd_xstrdup);
NEVER_NULL char *xstrndup(const char *text, size_t max_length) LINK_AS(perfd_xstrndup);
NEVER_NULL PRINTF_LIKE(1, 2) char *xasprintf(const char *format, ...) LINK_AS(perfd_xasprintf);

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

/* Bounds the cache of fetched files. A file's modification time is that of its last use. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* In the name of a file that is still being fetched, or whose fetcher was killed. */
#define CACHE_PARTIAL_MARK ".partial"

/* $PERFD_CACHE_MAX_SIZE, or the default. */
bool cache_size_limit(uint64_t *limit, struct error *err);
void cache_mark_used(const char *path);
/* Removes abandoned pieces, and then the files unused for the longest until the rest fits. */
void cache_prune(const char *directory, uint64_t limit);

/*
 * Remembers what each frame looks like in some output, since a profile prints few frames millions
 * of times. Keys are small numbers, such as ids. A zeroed cache is empty.
 */
#pragma once

#include "common/base/bytes.h"

struct piece {
	size_t offset;
	uint32_t size; /* 0 until it has been made. */
	uint32_t note; /* The user's. */
};

struct piece_cache {
	VEC(struct piece) pieces;
	struct bytes store;
};

static inline void piece_cache_deinit(struct piece_cache *cache)
{
	vec_deinit(&cache->pieces);
	bytes_deinit(&cache->store);
}

/* If its size is 0, append it to `store` and call piece_cache_seal(). */
static inline struct piece *piece_cache_find(struct piece_cache *cache, size_t key)
{
	if (UNLIKELY(key >= cache->pieces.count))
		vec_resize(&cache->pieces, key + 1);

	struct piece *piece = &cache->pieces.items[key];

	if (UNLIKELY(!piece->size))
		piece->offset = cache->store.size;
	return piece;
}

static inline void piece_cache_seal(const struct piece_cache *cache, struct piece *piece)
{
	piece->size = (uint32_t)(cache->store.size - piece->offset);
}

static inline void piece_cache_copy(const struct piece_cache *cache, const struct piece *piece,
				    struct bytes *out)
{
	bytes_add(out, cache->store.data + piece->offset, piece->size);
}

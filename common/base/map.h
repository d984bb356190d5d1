/* A hash table from 64-bit keys to pointers that are not NULL. A zeroed one is empty. */
#pragma once

#include <stdbool.h>

#include "common/base/hash.h"

struct map_slot {
	uint64_t key;
	void *value; /* NULL in a free slot. */
};

struct map {
	struct map_slot *slots;
	size_t capacity; /* Zero or a power of two. */
	size_t count;
};

/* The slot that holds `key`, or the free one where it would go. The map must have a capacity. */
static inline struct map_slot *map_slot(const struct map *map, uint64_t key)
{
	size_t mask = map->capacity - 1, at = (size_t)hash_u64(key) & mask;

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & mask;
	return &map->slots[at];
}

static inline void *map_get(const struct map *map, uint64_t key)
{
	return map->count ? map_slot(map, key)->value : NULL;
}

/* These return the value that the key had, or NULL. */
void *map_put(struct map *map, uint64_t key, void *value);
void *map_remove(struct map *map, uint64_t key);

/* The same table with numbers for values. Zero stands for absent and cannot be stored. */
static inline uint32_t map_get_number(const struct map *map, uint64_t key)
{
	return (uint32_t)(uintptr_t)map_get(map, key);
}

static inline void map_put_number(struct map *map, uint64_t key, uint32_t number)
{
	map_put(map, key, (void *)(uintptr_t)number);
}

/* Frees the table but not the values, and leaves it empty. */
void map_deinit(struct map *map);
/* The same, with free() for each value. */
void map_deinit_values(struct map *map);

/* The first slot in use from index `from` on, or NULL. */
struct map_slot *map_next(const struct map *map, size_t from);

/* The map must not change during the loop. */
#define MAP_FOR_EACH(slot, map)                              \
	for (struct map_slot *slot = map_next(map, 0); slot; \
	     slot = map_next(map, (size_t)(slot - (map)->slots) + 1))

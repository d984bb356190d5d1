#include "common/base/map.h"

#include <assert.h>

#include "common/base/alloc.h"

static void grow(struct map *map)
{
	struct map larger = { .capacity = MAX(map->capacity * 2, 16), .count = map->count };

	larger.slots = xcalloc(larger.capacity, sizeof *larger.slots);
	MAP_FOR_EACH (slot, map)
		*map_slot(&larger, slot->key) = *slot;
	free(map->slots);
	*map = larger;
}

void *map_put(struct map *map, uint64_t key, void *value)
{
	assert(value);
	if (map->count * 2 >= map->capacity)
		grow(map);

	struct map_slot *slot = map_slot(map, key);
	void *old = slot->value;

	map->count += !old;
	*slot = (struct map_slot){ key, value };
	return old;
}

void *map_remove(struct map *map, uint64_t key)
{
	void *old = map_get(map, key);

	if (!old)
		return NULL;

	/* Move later entries of the run into the hole, so that look-ups need no tombstones. */
	size_t mask = map->capacity - 1, hole = (size_t)(map_slot(map, key) - map->slots);

	for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		size_t home = (size_t)hash_u64(map->slots[at].key) & mask;

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = NULL;
	map->count--;
	return old;
}

void map_deinit(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}

void map_deinit_values(struct map *map)
{
	MAP_FOR_EACH (slot, map)
		free(slot->value);
	map_deinit(map);
}

struct map_slot *map_next(const struct map *map, size_t from)
{
	for (size_t at = from; at < map->capacity; at++) {
		if (map->slots[at].value)
			return &map->slots[at];
	}
	return NULL;
}

#include "common/base/trie.h"

#include "common/base/hash.h"

static inline uint32_t *find_slot(const struct trie *trie, struct trie_node key)
{
	size_t mask = trie->capacity - 1;
	size_t at = (size_t)hash_pair((uint64_t)key.parent << 32 | key.tag, key.value) & mask;

	for (; trie->slots[at]; at = (at + 1) & mask) {
		const struct trie_node *node = trie_node(trie, trie->slots[at]);

		if (node->value == key.value && node->parent == key.parent && node->tag == key.tag)
			break;
	}
	return &trie->slots[at];
}

static void grow(struct trie *trie)
{
	free(trie->slots);
	trie->capacity = MAX(trie->capacity * 2, 256);
	trie->slots = xcalloc(trie->capacity, sizeof *trie->slots);
	for (uint32_t number = 1; number <= trie_count(trie); number++)
		*find_slot(trie, *trie_node(trie, number)) = number;
}

uint32_t trie_add(struct trie *trie, uint32_t parent, uint32_t tag, uint64_t value)
{
	struct trie_node key = { parent, tag, value };

	if (UNLIKELY(trie->nodes.count * 2 >= trie->capacity))
		grow(trie);

	uint32_t *slot = find_slot(trie, key);

	if (!*slot) {
		vec_push(&trie->nodes, key);
		*slot = trie_count(trie);
	}
	return *slot;
}

uint32_t trie_find(const struct trie *trie, uint32_t parent, uint32_t tag, uint64_t value)
{
	return trie->capacity ? *find_slot(trie, (struct trie_node){ parent, tag, value }) : 0;
}

void trie_deinit(struct trie *trie)
{
	vec_deinit(&trie->nodes);
	free(trie->slots);
	*trie = (struct trie){ 0 };
}

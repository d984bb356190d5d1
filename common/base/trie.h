/*
 * Interns (parent, tag, value) triples, numbering them from 1 in order of arrival. With parent 0
 * for a root, the numbers name call paths: this is the stack table of a segment and the call tree
 * of a report. Keep what belongs to a node in an array indexed by its number. A zeroed trie is
 * empty.
 */
#pragma once

#include <stdint.h>

#include "common/base/vec.h"

struct trie_node {
	uint32_t parent;
	uint32_t tag;
	uint64_t value;
};

struct trie {
	VEC(struct trie_node) nodes; /* Number n is item n - 1. */
	uint32_t *slots;
	size_t capacity;
};

uint32_t trie_add(struct trie *trie, uint32_t parent, uint32_t tag, uint64_t value);
/* Returns 0 if absent. */
uint32_t trie_find(const struct trie *trie, uint32_t parent, uint32_t tag, uint64_t value);
void trie_deinit(struct trie *trie);

static inline uint32_t trie_count(const struct trie *trie)
{
	return (uint32_t)trie->nodes.count;
}

static inline const struct trie_node *trie_node(const struct trie *trie, uint32_t number)
{
	return &trie->nodes.items[number - 1];
}

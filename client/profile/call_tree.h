/*
 * Adds samples up by call path. Nodes are numbered from 1, a parent before its children; 0 is the
 * root, which has the totals. Memory grows with the distinct paths alone.
 *
 * A path may hang under labels, nodes that the caller makes to keep events or threads apart:
 *
 *	uint32_t thread = call_tree_label(&tree, 0, sample->thread->id);
 *	call_tree_add(&tree, thread, sample, sample->period);
 */
#pragma once

#include "client/profile/sample.h"
#include "common/base/trie.h"

enum call_node_kind { CALL_NODE_LABEL, CALL_NODE_FUNCTION, CALL_NODE_FRAME };

struct call_counts {
	uint64_t samples;
	uint64_t weight;
};

struct call_node {
	struct call_counts self; /* Of the paths that end here. */
	/* call_tree_finish() sets the rest. */
	struct call_counts total;
	uint32_t first_child; /* The heaviest; 0 for none. */
	uint32_t next_sibling;
};

/* A zeroed tree is empty, and has a node for each function from the outermost caller inward. */
struct call_tree {
	bool by_frame; /* Keep a function's addresses apart. */
	bool inverted; /* From the leaf outward. */

	struct trie paths;
	VEC(struct call_node) nodes;
	VEC(uint32_t) last_path; /* Successive samples share most of their paths. */
};

void call_tree_deinit(struct call_tree *tree);

/* Finds or makes a node. `value` means what the caller likes. */
uint32_t call_tree_label(struct call_tree *tree, uint32_t parent, uint64_t value);
/* Counts one sample at a node. */
void call_tree_count(struct call_tree *tree, uint32_t node, uint64_t weight);
/* Counts a sample at the end of its stack's path below `parent`, and returns that node. */
uint32_t call_tree_add(struct call_tree *tree, uint32_t parent, const struct profile_sample *sample,
		       uint64_t weight);
/* Sums the totals, and links children by falling weight. More may be added, and this repeated. */
void call_tree_finish(struct call_tree *tree);

/* The highest node number. */
static inline uint32_t call_tree_size(const struct call_tree *tree)
{
	return trie_count(&tree->paths);
}

/* Node 0 is there once anything was added, or the tree finished. */
static inline const struct call_node *call_tree_node(const struct call_tree *tree, uint32_t node)
{
	return &tree->nodes.items[node];
}

/* These three do not take node 0. */
static inline uint32_t call_tree_parent(const struct call_tree *tree, uint32_t node)
{
	return trie_node(&tree->paths, node)->parent;
}

static inline enum call_node_kind call_tree_kind(const struct call_tree *tree, uint32_t node)
{
	return (enum call_node_kind)trie_node(&tree->paths, node)->tag;
}

/* The label's value, or the id of the function or frame. */
static inline uint64_t call_tree_value(const struct call_tree *tree, uint32_t node)
{
	return trie_node(&tree->paths, node)->value;
}

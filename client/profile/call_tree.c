#include "client/profile/call_tree.h"

void call_tree_deinit(struct call_tree *tree)
{
	trie_deinit(&tree->paths);
	vec_deinit(&tree->nodes);
	vec_deinit(&tree->last_path);
}

static void cover_nodes(struct call_tree *tree)
{
	vec_resize(&tree->nodes, (size_t)call_tree_size(tree) + 1);
}

uint32_t call_tree_label(struct call_tree *tree, uint32_t parent, uint64_t value)
{
	uint32_t node = trie_add(&tree->paths, parent, CALL_NODE_LABEL, value);

	cover_nodes(tree);
	return node;
}

static uint32_t step(struct call_tree *tree, size_t level, uint32_t parent, uint32_t id)
{
	uint32_t *last = &tree->last_path.items[level];

	if (!*last || call_tree_parent(tree, *last) != parent || call_tree_value(tree, *last) != id)
		*last = trie_add(&tree->paths, parent,
				 tree->by_frame ? CALL_NODE_FRAME : CALL_NODE_FUNCTION, id);
	return *last;
}

/* Finds or makes the nodes of a stack, given leaf first, and returns the last. */
static uint32_t call_tree_path(struct call_tree *tree, uint32_t parent,
			       const struct stack_entry *stack, size_t depth)
{
	if (tree->last_path.count < depth)
		vec_resize(&tree->last_path, depth);
	for (size_t level = 0; level < depth; level++) {
		const struct profile_frame *frame =
			stack[tree->inverted ? level : depth - 1 - level].frame;

		parent =
			step(tree, level, parent, tree->by_frame ? frame->id : frame->function->id);
	}
	cover_nodes(tree);
	return parent;
}

void call_tree_count(struct call_tree *tree, uint32_t node, uint64_t weight)
{
	cover_nodes(tree);
	tree->nodes.items[node].self.samples++;
	tree->nodes.items[node].self.weight += weight;
}

uint32_t call_tree_add(struct call_tree *tree, uint32_t parent, const struct profile_sample *sample,
		       uint64_t weight)
{
	uint32_t node = call_tree_path(tree, parent, sample->stack, sample->depth);

	call_tree_count(tree, node, weight);
	return node;
}

struct ranked_node {
	uint64_t weight;
	uint32_t node;
};

static int compare_lightest_first(const void *left, const void *right)
{
	const struct ranked_node *a = left, *b = right;

	return a->weight != b->weight ? COMPARE(a->weight, b->weight) : COMPARE(b->node, a->node);
}

static void link_children(struct call_tree *tree)
{
	VEC(struct ranked_node) order = { 0 };
	struct call_node *nodes = tree->nodes.items;

	for (uint32_t node = 1; node <= call_tree_size(tree); node++)
		vec_push(&order, (struct ranked_node){ nodes[node].total.weight, node });
	vec_sort(&order, compare_lightest_first);
	VEC_FOR_EACH (each, &order) {
		struct call_node *parent = &nodes[call_tree_parent(tree, each->node)];

		nodes[each->node].next_sibling = parent->first_child;
		parent->first_child = each->node;
	}
	vec_deinit(&order);
}

void call_tree_finish(struct call_tree *tree)
{
	cover_nodes(tree);
	VEC_FOR_EACH (node, &tree->nodes)
		*node = (struct call_node){ .self = node->self, .total = node->self };
	for (uint32_t node = call_tree_size(tree); node; node--) {
		struct call_node *parent = &tree->nodes.items[call_tree_parent(tree, node)];

		parent->total.samples += tree->nodes.items[node].total.samples;
		parent->total.weight += tree->nodes.items[node].total.weight;
	}
	link_children(tree);
}

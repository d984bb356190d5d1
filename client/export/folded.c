#include "client/export/folded.h"

#include "client/profile/profile.h"
#include "common/base/names.h"
#include "common/base/text.h"

/* The tree once more with texts for nodes, since two functions may print alike. */
struct text_tree {
	struct names texts;
	struct call_tree tree;
};

struct child {
	uint32_t parent;
	uint32_t node;
	const char *text;
};

void folded_deinit(struct folded *folded)
{
	call_tree_deinit(&folded->tree);
}

void folded_add(struct folded *folded, const struct profile_sample *sample, uint64_t weight)
{
	uint32_t thread = call_tree_label(&folded->tree, 0, sample->thread->id);

	call_tree_add(&folded->tree, thread, sample, weight);
}

/* The format has no escape for its separator. */
static uint32_t add_text(struct names *texts, const char *name, struct bytes *scratch)
{
	scratch->size = 0;
	text_add_printable(scratch, *name ? name : "unknown");
	for (char *at = bytes_string(scratch); (at = strchr(at, ';'));)
		*at = ':';
	return names_add(texts, bytes_string(scratch));
}

static void merge_by_text(struct text_tree *merged, const struct call_tree *tree,
			  const struct profile *profile)
{
	AUTO_FREE uint32_t *twins = xcalloc((size_t)call_tree_size(tree) + 1, sizeof *twins);
	AUTO(bytes_deinit) struct bytes scratch = { 0 };

	for (uint32_t node = 1; node <= call_tree_size(tree); node++) {
		uint32_t id = (uint32_t)call_tree_value(tree, node);
		const char *name = call_tree_kind(tree, node) == CALL_NODE_LABEL ?
					   profile_thread(profile, id)->name :
					   profile_function(profile, id)->name;

		twins[node] = call_tree_label(&merged->tree, twins[call_tree_parent(tree, node)],
					      add_text(&merged->texts, name, &scratch));
		if (call_tree_node(tree, node)->self.samples)
			call_tree_count(&merged->tree, twins[node],
					call_tree_node(tree, node)->self.weight);
	}
}

static int compare_last_first(const void *left, const void *right)
{
	const struct child *a = left, *b = right;

	return a->parent != b->parent ? COMPARE(a->parent, b->parent) : strcmp(b->text, a->text);
}

static const char *text_of(const struct text_tree *merged, uint32_t node)
{
	return names_text(&merged->texts, (uint32_t)call_tree_value(&merged->tree, node));
}

static void link_by_text(struct text_tree *merged)
{
	VEC(struct child) children = { 0 };
	struct call_node *nodes = merged->tree.nodes.items;

	for (uint32_t node = 1; node <= call_tree_size(&merged->tree); node++)
		vec_push(&children, (struct child){ call_tree_parent(&merged->tree, node), node,
						    text_of(merged, node) });
	vec_sort(&children, compare_last_first);
	VEC_FOR_EACH (child, &children) {
		nodes[child->node].next_sibling = nodes[child->parent].first_child;
		nodes[child->parent].first_child = child->node;
	}
	vec_deinit(&children);
}

/* Leaves a node, and those of its ancestors that have no more children. Returns the next. */
static uint32_t climb(const struct text_tree *merged, uint32_t node, struct bytes *path)
{
	for (; node; node = call_tree_parent(&merged->tree, node)) {
		path->size -= strlen(text_of(merged, node)) + 1;
		if (call_tree_node(&merged->tree, node)->next_sibling)
			return call_tree_node(&merged->tree, node)->next_sibling;
	}
	return 0;
}

static void write_lines(const struct text_tree *merged, struct output *output)
{
	AUTO(bytes_deinit) struct bytes path = { 0 };
	uint32_t node = call_tree_node(&merged->tree, 0)->first_child;

	while (node && output_drain(output)) {
		const struct call_node *counts = call_tree_node(&merged->tree, node);

		bytes_text(&path, text_of(merged, node));
		if (counts->self.samples) {
			bytes_add(&output->buffer, path.data, path.size);
			bytes_u8(&output->buffer, ' ');
			bytes_decimal(&output->buffer, counts->self.weight);
			bytes_u8(&output->buffer, '\n');
		}
		bytes_u8(&path, ';');
		node = counts->first_child ? counts->first_child : climb(merged, node, &path);
	}
}

void folded_write(const struct folded *folded, const struct profile *profile, struct output *output)
{
	struct text_tree merged = { 0 };

	if (!call_tree_size(&folded->tree))
		return;
	merge_by_text(&merged, &folded->tree, profile);
	link_by_text(&merged);
	write_lines(&merged, output);
	call_tree_deinit(&merged.tree);
	names_deinit(&merged.texts);
}

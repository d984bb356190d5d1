#include "client/report/graph.h"

#define SEVERAL UINT32_MAX

struct row_links {
	uint32_t first_node; /* Of those that have no ancestor in the same row. */
	uint32_t only_parent; /* The row that those hang under; 0 for none yet, or SEVERAL. */
	uint32_t open; /* While indexing: how often it is on the current path. */
};

struct member {
	uint32_t row;
	uint32_t node;
};

/* A step that is yet to be taken. It stands for the tree's nodes in members[first, first + count).
 */
struct pending {
	struct graph_step step;
	size_t first;
	size_t count;
	size_t siblings_end; /* Members from here on belong to steps that have been finished. */
};

struct graph {
	const struct report *report;
	const struct call_tree *tree;
	struct row_links *rows;
	uint32_t *next_node;
	VEC(struct member) members;
	VEC(struct pending) pending;
};

static void enter(struct graph *graph, uint32_t node)
{
	struct row_links *links = &graph->rows[report_row_of_node(graph->report, node)];
	uint32_t parent = report_row_of_node(graph->report, call_tree_parent(graph->tree, node));

	if (links->open++)
		return;
	graph->next_node[node] = links->first_node;
	links->first_node = node;
	links->only_parent =
		parent && (!links->only_parent || links->only_parent == parent) ? parent : SEVERAL;
}

static void index_tree(struct graph *graph)
{
	const struct call_tree *tree = graph->tree;
	uint32_t node = call_tree_node(tree, 0)->first_child;

	while (node) {
		uint32_t next = call_tree_node(tree, node)->first_child;

		enter(graph, node);
		for (; !next && node; node = call_tree_parent(tree, node)) {
			graph->rows[report_row_of_node(graph->report, node)].open--;
			next = call_tree_node(tree, node)->next_sibling;
		}
		node = next;
	}
}

struct graph *graph_new(const struct report *report)
{
	struct graph *graph = NEW(struct graph);

	graph->report = report;
	graph->tree = report_tree(report);
	graph->rows = xcalloc((size_t)report_row_count(report) + 1, sizeof *graph->rows);
	graph->next_node = xcalloc((size_t)call_tree_size(graph->tree) + 1, sizeof(uint32_t));
	index_tree(graph);
	return graph;
}

void graph_free(struct graph *graph)
{
	if (!graph)
		return;
	free(graph->rows);
	free(graph->next_node);
	vec_deinit(&graph->members);
	vec_deinit(&graph->pending);
	free(graph);
}

bool graph_is_repeated(const struct graph *graph, uint32_t row)
{
	uint32_t parent = graph->rows[row].only_parent;

	return parent && parent != SEVERAL && report_row(graph->report, parent)->selected;
}

static int compare_members(const void *a, const void *b)
{
	return COMPARE(((const struct member *)a)->row, ((const struct member *)b)->row);
}

/* The list is used from its end. */
static int compare_lightest_first(const void *left, const void *right)
{
	const struct graph_step *a = left, *b = right;

	return a->weight != b->weight ? COMPARE(a->weight, b->weight) : COMPARE(b->row, a->row);
}

static void collect_children(struct graph *graph, const struct pending *parent)
{
	for (size_t i = parent->first; i < parent->first + parent->count; i++) {
		uint32_t child =
			call_tree_node(graph->tree, graph->members.items[i].node)->first_child;

		for (; child; child = call_tree_node(graph->tree, child)->next_sibling)
			vec_push(
				&graph->members,
				(struct member){ report_row_of_node(graph->report, child), child });
	}
}

/* Merges the members of one row, which begin at `first`. */
static struct pending merge_members(const struct graph *graph, const struct graph_step *parent,
				    size_t first)
{
	const struct member *members = graph->members.items;
	struct pending child = { .first = first, .siblings_end = graph->members.count };
	struct graph_step *step = &child.step;

	step->row = members[first].row;
	for (size_t i = first; i < graph->members.count && members[i].row == step->row; i++) {
		const struct call_node *node = call_tree_node(graph->tree, members[i].node);

		step->weight += node->total.weight;
		step->self += node->self.weight;
		child.count++;
	}
	step->parent_weight = parent->weight;
	step->depth = parent->depth + 1;
	step->continues = parent->depth && step->weight == parent->weight;
	step->level = parent->level + !step->continues;
	return child;
}

static void expand(struct graph *graph, const struct pending *parent)
{
	const struct report_options *options = report_options(graph->report);
	size_t first = parent->siblings_end, before = graph->pending.count;

	graph->members.count = first;
	collect_children(graph, parent);
	if (graph->members.count > first + 1)
		qsort(graph->members.items + first, graph->members.count - first,
		      sizeof(struct member), compare_members);
	while (first < graph->members.count) {
		struct pending child = merge_members(graph, &parent->step, first);

		first += child.count;
		if (child.step.level <= options->max_stack &&
		    (double)child.step.weight * 100 >=
			    (double)parent->step.weight * options->percent_limit)
			vec_push(&graph->pending, child);
	}
	if (graph->pending.count > before + 1)
		qsort(graph->pending.items + before, graph->pending.count - before,
		      sizeof(struct pending), compare_lightest_first);
	if (graph->pending.count > before)
		graph->pending.items[before].step.is_last = true;
}

void graph_begin(struct graph *graph, uint32_t row)
{
	graph->members.count = graph->pending.count = 0;
	for (uint32_t node = graph->rows[row].first_node; node; node = graph->next_node[node])
		vec_push(&graph->members, (struct member){ row, node });
	expand(graph,
	       &(struct pending){ .step.weight = report_row(graph->report, row)->total.weight,
				  .count = graph->members.count,
				  .siblings_end = graph->members.count });
}

bool graph_next(struct graph *graph, struct graph_step *step)
{
	if (!graph->pending.count)
		return false;

	struct pending taken = graph->pending.items[--graph->pending.count];

	*step = taken.step;
	expand(graph, &taken);
	return true;
}

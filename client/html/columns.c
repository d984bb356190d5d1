#include "client/html/columns.h"

#include "common/base/clock.h"

/* `value` is an expression in `item`, which points at each item of the vector in turn. */
#define WRITE_COLUMN(out, item, vec, value)     \
	do {                                    \
		bytes_uleb(out, (vec)->count);  \
		VEC_FOR_EACH (item, vec)        \
			bytes_uleb(out, value); \
	} while (0)

struct placed_node {
	uint32_t rise;
	uint32_t value;
};

/* Returns each node's number in preorder, which the caller frees. */
static uint32_t *number_in_preorder(const struct trie *paths)
{
	uint32_t count = trie_count(paths);
	uint32_t *numbers = xcalloc((size_t)count + 1, sizeof *numbers);
	/* First the number of descendants; then the last number that was given out below. */
	AUTO_FREE uint32_t *below = xcalloc((size_t)count + 1, sizeof *below);

	for (uint32_t node = count; node; node--)
		below[trie_node(paths, node)->parent] += below[node] + 1;
	below[0] = 0;
	for (uint32_t node = 1; node <= count; node++) {
		uint32_t *last = &below[trie_node(paths, node)->parent];

		numbers[node] = *last + 1;
		*last += below[node] + 1;
		below[node] = numbers[node];
	}
	return numbers;
}

static void write_nodes(const struct trie *paths, const uint32_t *numbers, struct bytes *out)
{
	AUTO_FREE uint32_t *depths = xcalloc((size_t)trie_count(paths) + 1, sizeof *depths);
	VEC(struct placed_node) placed = { 0 };

	vec_resize(&placed, trie_count(paths));
	for (uint32_t node = 1; node <= trie_count(paths); node++) {
		const struct trie_node *path = trie_node(paths, node);

		depths[numbers[node]] = depths[numbers[path->parent]] + 1;
		placed.items[numbers[node] - 1].value = (uint32_t)path->value;
	}
	for (size_t i = 0; i < placed.count; i++)
		placed.items[i].rise = depths[i] + 1 - depths[i + 1];
	WRITE_COLUMN(out, node, &placed, node->rise);
	WRITE_COLUMN(out, node, &placed, node->value);
	vec_deinit(&placed);
}

static void write_samples(const struct page_samples *samples, const uint32_t *numbers,
			  struct bytes *out)
{
	WRITE_COLUMN(out, sample, &samples->all,
		     sample->time / NS_PER_US -
			     (sample == samples->all.items ? 0 : sample[-1].time / NS_PER_US));
	WRITE_COLUMN(out, sample, &samples->all, numbers[sample->node]);
	WRITE_COLUMN(out, sample, &samples->all, sample->event);
	WRITE_COLUMN(out, sample, &samples->all, sample->off_cpu);
	WRITE_COLUMN(out, sample, &samples->all, sample->period);
}

void page_columns_write(const struct page_model *model, const struct page_code *code,
			struct bytes *out)
{
	AUTO_FREE uint32_t *numbers = number_in_preorder(&model->paths);

	WRITE_COLUMN(out, frame, &model->frames, frame->function);
	WRITE_COLUMN(out, frame, &model->frames, frame->inlined);
	WRITE_COLUMN(out, position, &code->positions, position->source);
	WRITE_COLUMN(out, position, &code->positions, position->line);
	WRITE_COLUMN(out, position, &code->positions, position->instruction);
	write_nodes(&model->paths, numbers, out);
	write_samples(&model->samples, numbers, out);
	write_samples(&model->base_samples, numbers, out);
}

#include "common/unwind/span.h"

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->end, b->end);
}

void span_list_sort(span_list *list)
{
	size_t sorted = 1;

	if (list->count == 0)
		return;
	while (sorted < list->count && list->items[sorted - 1].start < list->items[sorted].start)
		sorted++;
	if (sorted < list->count)
		vec_sort(list, compare_spans);
	list->items = xreallocarray(list->items, list->count, sizeof *list->items);
	list->capacity = list->count;
}

const struct span *span_list_find(const span_list *list, uint32_t address)
{
	size_t low = 0, high = list->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (list->items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && address < list->items[low - 1].end ? &list->items[low - 1] : NULL;
}

void span_list_subtract(span_list *list, const span_list *other, uint32_t min_size)
{
	span_list left = { 0 };
	size_t next = 0;
	uint32_t covered = 0;

	VEC_FOR_EACH (span, list) {
		uint32_t start = MAX(span->start, covered);

		for (; next < other->count && other->items[next].start < span->end; next++) {
			const struct span *cut = &other->items[next];

			if (cut->start > start && cut->start - start >= min_size)
				vec_push(&left, (struct span){ start, cut->start });
			covered = MAX(covered, cut->end);
			start = MAX(start, covered);
		}
		if (start < span->end && (start == span->start || span->end - start >= min_size))
			vec_push(&left, (struct span){ start, span->end });
	}
	vec_deinit(list);
	*list = left;
}

uint64_t span_list_length(const span_list *list)
{
	uint64_t length = 0;

	VEC_FOR_EACH (span, list)
		length += span->end - span->start;
	return length;
}

#include "common/unwind/span.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, RADIX_SORT_MIN = 256 };

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->end, b->end);
}

static void sort_by_digit(const struct span *from, struct span *to, size_t count, unsigned shift)
{
	size_t places[DIGITS] = { 0 }, place = 0;

	for (size_t i = 0; i < count; i++)
		places[(from[i].start >> shift) % DIGITS]++;
	for (size_t digit = 0; digit < DIGITS; digit++) {
		place += places[digit];
		places[digit] = place - places[digit];
	}
	for (size_t i = 0; i < count; i++)
		to[places[(from[i].start >> shift) % DIGITS]++] = from[i];
}

/* A compiler has 50,000 functions, and with qsort() this would be most of the time to load it. */
static void sort_by_start(span_list *list)
{
	AUTO_FREE struct span *spare = xreallocarray(NULL, list->count, sizeof *spare);

	for (unsigned shift = 0; shift < 32; shift += 2 * DIGIT_BITS) {
		sort_by_digit(list->items, spare, list->count, shift);
		sort_by_digit(spare, list->items, list->count, shift + DIGIT_BITS);
	}
}

static bool is_sorted(const span_list *list)
{
	for (size_t i = 1; i < list->count; i++) {
		if (compare_spans(&list->items[i - 1], &list->items[i]) > 0)
			return false;
	}
	return true;
}

void span_list_sort(span_list *list)
{
	if (list->count == 0)
		return;
	if (list->count >= RADIX_SORT_MIN && !is_sorted(list))
		sort_by_start(list);
	if (!is_sorted(list))
		vec_sort(list, compare_spans);
	list->items = xreallocarray(list->items, list->count, sizeof *list->items);
	list->capacity = list->count;
}

const struct span *span_list_find(const span_list *list, uint32_t address)
{
	const struct span *found = list->items;

	if (list->count == 0)
		return NULL;
	/* The list is cold, so both halves are fetched before it is known which is wanted. */
	for (size_t left = list->count; left > 1; left -= left / 2) {
		__builtin_prefetch(found + left / 4);
		__builtin_prefetch(found + left / 2 + left / 4);
		found += found[left / 2].start <= address ? left / 2 : 0;
	}
	return found->start <= address && address < found->end ? found : NULL;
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

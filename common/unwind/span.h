/* Sorted ranges of one file's code. Addresses count from the start of its first code segment. */
#pragma once

#include <stdint.h>

#include "common/base/vec.h"

struct span {
	uint32_t start;
	uint32_t end;
	uint32_t value;
};

typedef VEC(struct span) span_list;

/* Also gives spare capacity back. */
void span_list_sort(span_list *list);
/* The span that covers `address`, or NULL. */
const struct span *span_list_find(const span_list *list, uint32_t address);
/* Takes out what `other` covers, and the remnants of that which are shorter than `min_size`. */
void span_list_subtract(span_list *list, const span_list *other, uint32_t min_size);
uint64_t span_list_length(const span_list *list);

static inline size_t span_list_memory(const span_list *list)
{
	return list->capacity * sizeof(struct span);
}

static inline void span_list_deinit(span_list *list)
{
	vec_deinit(list);
}

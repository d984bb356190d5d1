/* Growable arrays. A zeroed one is empty; growing moves the items. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "common/base/alloc.h"

#define VEC(type)                \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

NEVER_NULL void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* The macros evaluate `vec` more than once. */

#define vec_item_size(vec) sizeof(__typeof__(*(vec)->items))

#define vec_reserve(vec, needed)               \
	((void)((needed) <= (vec)->capacity || \
		((vec)->items =                \
			 vec_grow((vec)->items, &(vec)->capacity, (needed), vec_item_size(vec)))))

/* Appends a value, which may be a compound literal. */
#define vec_push(vec, ...)                                         \
	do {                                                       \
		__typeof__(*(vec)->items) pushed_ = (__VA_ARGS__); \
		vec_reserve(vec, (vec)->count + 1);                \
		(vec)->items[(vec)->count++] = pushed_;            \
	} while (0)

/* Sets the count; new items are zeroed. */
#define vec_resize(vec, new_count)                                            \
	do {                                                                  \
		size_t count_ = (new_count);                                  \
		vec_reserve(vec, count_);                                     \
		if (count_ > (vec)->count)                                    \
			memset((vec)->items + (vec)->count, 0,                \
			       (count_ - (vec)->count) * vec_item_size(vec)); \
		(vec)->count = count_;                                        \
	} while (0)

#define vec_sort(vec, compare)                                                               \
	((vec)->count > 1 ? qsort((vec)->items, (vec)->count, vec_item_size(vec), compare) : \
			    (void)0)

#define vec_deinit(vec) (free((vec)->items), (void)memset(vec, 0, sizeof *(vec)))

/* `item` points at each item in turn. */
#define VEC_FOR_EACH(item, vec)                              \
	for (__typeof__(*(vec)->items) *item = (vec)->items; \
	     item && item < (vec)->items + (vec)->count; item++)

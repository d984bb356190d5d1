/*
 * The one way to parse foreign bytes. Every read is checked against what is left; a read that
 * fails returns false and moves nothing. A cursor borrows its bytes and may be copied.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "common/base/error.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "perfd reads data of either byte order, but runs on little-endian machines only"
#endif

struct cursor {
	const uint8_t *data;
	size_t size;
	size_t position;
	bool swap; /* The bytes are big-endian. */
};

static inline struct cursor cursor_make(const void *data, size_t size)
{
	return (struct cursor){ .data = size ? data : (const uint8_t *)"", .size = size };
}

static inline size_t cursor_left(const struct cursor *c)
{
	return c->size - c->position;
}

static inline const uint8_t *cursor_here(const struct cursor *c)
{
	return c->data + c->position;
}

static inline bool cursor_seek(struct cursor *c, uint64_t position)
{
	if (position > c->size)
		return false;
	c->position = (size_t)position;
	return true;
}

static inline bool cursor_skip(struct cursor *c, uint64_t size)
{
	if (UNLIKELY(size > cursor_left(c)))
		return false;
	c->position += (size_t)size;
	return true;
}

/* Splits the next bytes off as a cursor of their own. */
static inline bool cursor_slice(struct cursor *c, uint64_t size, struct cursor *slice)
{
	const uint8_t *start = cursor_here(c);

	if (!cursor_skip(c, size))
		return false;
	*slice = (struct cursor){ .data = start, .size = (size_t)size, .swap = c->swap };
	return true;
}

/* The same for an array, without the multiplication overflowing. */
static inline bool cursor_array(struct cursor *c, uint64_t count, size_t item_size,
				struct cursor *slice)
{
	return count <= cursor_left(c) / item_size && cursor_slice(c, count * item_size, slice);
}

static inline bool cursor_copy(struct cursor *c, void *out, size_t size)
{
	if (UNLIKELY(size > cursor_left(c)))
		return false;
	memcpy(out, cursor_here(c), size);
	c->position += size;
	return true;
}

static inline bool cursor_u8(struct cursor *c, uint8_t *value)
{
	return cursor_copy(c, value, 1);
}

#define CURSOR_DEFINE_READ(bits)                                                   \
	static inline bool cursor_u##bits(struct cursor *c, uint##bits##_t *value) \
	{                                                                          \
		if (!cursor_copy(c, value, sizeof *value))                         \
			return false;                                              \
		if (UNLIKELY(c->swap))                                             \
			*value = __builtin_bswap##bits(*value);                    \
		return true;                                                       \
	}

CURSOR_DEFINE_READ(16)
CURSOR_DEFINE_READ(32)
CURSOR_DEFINE_READ(64)

/* An unsigned integer of 1, 2, 4 or 8 bytes. */
bool cursor_uint(struct cursor *c, size_t size, uint64_t *value);
/* LEB128. The unsigned form is also protobuf's varint. */
bool cursor_uleb(struct cursor *c, uint64_t *value);
bool cursor_sleb(struct cursor *c, int64_t *value);
/* A NUL-terminated string, left where it lies. */
bool cursor_string(struct cursor *c, const char **text);

/* Like error_set(), with the cursor's position. */
#define error_at(err, c, ...) \
	(error_format(err, 0, __VA_ARGS__), error_prefix(err, "at byte %zu", (c)->position))

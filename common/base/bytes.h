/* A growable buffer for building output. A zeroed one is empty. Integers go in little-endian. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "common/base/cursor.h"
#include "common/base/vec.h"

struct bytes {
	uint8_t *data;
	size_t size;
	size_t capacity;
};

void bytes_deinit(struct bytes *out);

/* Adds `size` uninitialised bytes and returns them. */
static inline uint8_t *bytes_extend(struct bytes *out, size_t size)
{
	if (UNLIKELY(size >= out->capacity - out->size))
		out->data = vec_grow(out->data, &out->capacity, out->size + size + 1, 1);
	out->size += size;
	return out->data + out->size - size;
}

static inline void bytes_add(struct bytes *out, const void *data, size_t size)
{
	if (size)
		memcpy(bytes_extend(out, size), data, size);
}

static inline void bytes_u8(struct bytes *out, uint8_t value)
{
	*bytes_extend(out, 1) = value;
}

static inline void bytes_u16(struct bytes *out, uint16_t value)
{
	bytes_add(out, &value, sizeof value);
}

static inline void bytes_u32(struct bytes *out, uint32_t value)
{
	bytes_add(out, &value, sizeof value);
}

static inline void bytes_u64(struct bytes *out, uint64_t value)
{
	bytes_add(out, &value, sizeof value);
}

/* Text without its terminator. */
static inline void bytes_text(struct bytes *out, const char *text)
{
	bytes_add(out, text, strlen(text));
}

void bytes_zeros(struct bytes *out, size_t count);
void bytes_uleb(struct bytes *out, uint64_t value);
/* Digits, several times faster than bytes_printf(). */
void bytes_decimal(struct bytes *out, uint64_t value);
PRINTF_LIKE(2, 3) void bytes_printf(struct bytes *out, const char *format, ...);
/* Removes bytes from the front. */
void bytes_consume(struct bytes *out, size_t size);
/* The content as a C string, valid until the next change. */
char *bytes_string(struct bytes *out);

static inline struct cursor bytes_cursor(const struct bytes *in)
{
	return cursor_make(in->data, in->size);
}

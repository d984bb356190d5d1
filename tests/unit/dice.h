/* Random values for property tests. Each case gets the same ones on every run. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/bytes.h"
#include "common/base/hash.h"

uint64_t dice_below(uint64_t limit);
/* Of any magnitude, and often at the edge of one. */
uint64_t dice_number(void);
/* They stay valid. */
struct cursor dice_bytes(size_t size);
/* Of 1 to `longest` bytes, any but NUL. It is valid until the next call. */
const char *dice_text(size_t longest);
/* Free it with wire_free(). */
void *dice_message(const ProtobufCMessageDescriptor *type);

#define DICE_BYTES_MAX (256 * KIB)

/* To compare what was read with what was written, without keeping the latter. */
#define HASH(...) hash_bytes((uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

static inline uint64_t hash_text(const char *text)
{
	return hash_bytes(text, strlen(text));
}

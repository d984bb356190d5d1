/* The GNU build id, which names a binary wherever it lies and whatever it is called. */
#pragma once

#include "common/base/cursor.h"

#define BUILD_ID_MAX 64
#define BUILD_ID_TEXT_SIZE (2 * BUILD_ID_MAX + 1)

struct build_id {
	uint8_t size; /* 0 if there is none. */
	uint8_t bytes[BUILD_ID_MAX];
};

/* An id longer than BUILD_ID_MAX counts as none. */
struct build_id build_id_make(const void *bytes, size_t size);
/* Finds the GNU build id in a run of ELF notes, such as /sys/kernel/notes. */
bool build_id_from_notes(struct cursor notes, struct build_id *id);
/* Takes hexadecimal digits in pairs, with or without "0x". */
bool build_id_parse(const char *text, struct build_id *id);
/* Lower-case hexadecimal; returns `text`. */
const char *build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE]);

bool build_id_equal(const struct build_id *a, const struct build_id *b);
/* The 20 bytes that perf.data keeps: a shorter id is padded with zeros, and a longer one cut. */
struct build_id build_id_stored(const struct build_id *id);
/* Whether both are the same id, of which either may have been stored. None matches nothing. */
bool build_id_matches(const struct build_id *a, const struct build_id *b);

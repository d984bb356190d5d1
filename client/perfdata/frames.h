/*
 * Cuts a range of a file into records. It joins what a writer had to split, and takes records out
 * of the notes that hide them. It reads with pread, since a mapped file that shrinks raises SIGBUS.
 */
#pragma once

#include "client/perfdata/format.h"
#include "common/base/bytes.h"
#include "common/record/record.h"

struct region {
	int fd;
	uint64_t start;
	uint64_t end;
	bool swap;
};

struct frame {
	struct record_header header;
	struct cursor body;
	enum note_kind note; /* If not NOTE_NONE, the body is that note's payload. */
	uint64_t trailing_size; /* Of data that lies after the record, up to the next one. */
};

enum frame_result {
	FRAME_READ,
	FRAME_END,
	FRAME_CUT_SHORT, /* The range ends within a record. */
	FRAME_DAMAGED,
	FRAME_FAILED, /* errno is set. */
};

struct framer {
	struct region region; /* Its start advances, from one record to the next. */
	size_t read_size;
	struct bytes window;
	uint64_t window_offset;
	struct bytes joined;
};

static inline struct framer framer_make(struct region region, size_t read_size)
{
	return (struct framer){ .region = region, .read_size = read_size };
}

/* Frees the buffers, and keeps the position: the framer can go on. */
void framer_deinit(struct framer *framer);

/* The frame is valid until the next call. Unless one is read, the position stays. */
enum frame_result framer_next(struct framer *framer, struct frame *frame);
/* The same, with records as they are stored. */
enum frame_result framer_next_stored(struct framer *framer, struct frame *frame);

static inline uint32_t stored_record_size(struct record_header header)
{
	return header.size |
	       (header.type >= RECORD_FIRST_SIMPLEPERF_TYPE ? (uint32_t)header.misc << 16 : 0);
}

/* Appends the bytes of a range. False with errno, which is 0 if the file is too short. */
bool region_read(struct region region, struct bytes *out);

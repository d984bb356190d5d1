#include "client/perfdata/frames.h"

#include <errno.h>

#include "common/base/io.h"

void framer_deinit(struct framer *framer)
{
	bytes_deinit(&framer->window);
	bytes_deinit(&framer->joined);
}

bool region_read(struct region region, struct bytes *out)
{
	size_t size = (size_t)(region.end - region.start);
	ssize_t got = pread_full(region.fd, bytes_extend(out, size), size, region.start);

	if (got >= 0)
		errno = 0;
	if (got != (ssize_t)size)
		out->size -= size;
	return got == (ssize_t)size;
}

static enum frame_result refill(struct framer *framer, size_t needed)
{
	struct region range = framer->region;

	range.end = MIN(range.end, range.start + MAX(needed, framer->read_size));
	framer->window.size = 0;
	framer->window_offset = range.start;
	return region_read(range, &framer->window) ? FRAME_READ :
	       errno				   ? FRAME_FAILED :
						     FRAME_CUT_SHORT;
}

/* The next `size` bytes, without moving past them. */
static inline enum frame_result peek(struct framer *framer, size_t size, struct cursor *bytes)
{
	const struct region *region = &framer->region;
	uint64_t at = region->start - framer->window_offset;

	if (UNLIKELY(size > region->end - region->start))
		return FRAME_CUT_SHORT;
	if (UNLIKELY(at > framer->window.size || size > framer->window.size - at)) {
		enum frame_result result = refill(framer, size);

		if (result != FRAME_READ)
			return result;
		at = 0;
	}
	*bytes = (struct cursor){ framer->window.data + at, size, 0, region->swap };
	return FRAME_READ;
}

/* perf puts tracing data after its record; old simpleperf, which borrowed the type, inside. */
static uint64_t trailing_size(const struct frame *frame)
{
	struct cursor body = frame->body;
	uint64_t size = 0;

	if (frame->header.type == RECORD_AUXTRACE)
		cursor_u64(&body, &size);
	else if (frame->header.type == RECORD_TRACING_DATA && body.size <= sizeof size)
		cursor_uint(&body, sizeof(uint32_t), &size);
	return size;
}

enum frame_result framer_next_stored(struct framer *framer, struct frame *frame)
{
	struct region *region = &framer->region;
	enum frame_result result;
	struct cursor bytes;

	if (region->start == region->end)
		return FRAME_END;
	if ((result = peek(framer, RECORD_HEADER_SIZE, &bytes)) != FRAME_READ)
		return result;
	record_read_header(&bytes, &frame->header);

	uint32_t size = stored_record_size(frame->header);

	if (UNLIKELY(size < RECORD_HEADER_SIZE || size > JOINED_RECORD_MAX))
		return FRAME_DAMAGED;
	if ((result = peek(framer, size, &bytes)) != FRAME_READ)
		return result;
	frame->body = (struct cursor){ bytes.data + RECORD_HEADER_SIZE, size - RECORD_HEADER_SIZE,
				       0, region->swap };
	frame->note = NOTE_NONE;
	frame->trailing_size = trailing_size(frame);
	if (UNLIKELY(frame->trailing_size > region->end - region->start - size))
		return FRAME_CUT_SHORT;
	region->start += size + frame->trailing_size;
	return FRAME_READ;
}

static enum frame_result next_piece(struct framer *framer, struct frame *frame)
{
	enum frame_result result = framer_next_stored(framer, frame);

	return result == FRAME_END ? FRAME_CUT_SHORT : result;
}

static bool join(struct framer *framer, struct cursor piece)
{
	if (framer->joined.size + piece.size > JOINED_RECORD_MAX)
		return false;
	bytes_add(&framer->joined, piece.data, piece.size);
	return true;
}

static enum frame_result unwrap(struct framer *framer, struct frame *frame)
{
	struct cursor whole = bytes_cursor(&framer->joined);

	whole.swap = framer->region.swap;
	frame->note = NOTE_NONE;
	frame->trailing_size = 0;
	return record_read_header(&whole, &frame->header) &&
			       cursor_slice(&whole, cursor_left(&whole), &frame->body) ?
		       FRAME_READ :
		       FRAME_DAMAGED;
}

static enum frame_result join_split(struct framer *framer, struct frame *frame)
{
	while (frame->header.type == RECORD_SPLIT) {
		enum frame_result result =
			join(framer, frame->body) ? next_piece(framer, frame) : FRAME_DAMAGED;

		if (result != FRAME_READ)
			return result;
	}
	return frame->header.type == RECORD_SPLIT_END ? unwrap(framer, frame) : FRAME_DAMAGED;
}

static bool is_note(const struct frame *frame)
{
	return frame->header.type == RECORD_EVENT_TYPE && frame->body.size >= NOTE_HEADER_SIZE &&
	       memcmp(frame->body.data, NOTE_MAGIC, MAGIC_SIZE) == 0;
}

static enum frame_result join_note(struct framer *framer, struct frame *frame)
{
	enum frame_result result = FRAME_READ;
	uint16_t kind = NOTE_NONE, flags = NOTE_CONTINUES;

	while (result == FRAME_READ && flags & NOTE_CONTINUES) {
		struct cursor body = frame->body, piece;
		uint32_t size;

		if (!is_note(frame) || !cursor_skip(&body, MAGIC_SIZE) ||
		    !cursor_u16(&body, &kind) || !cursor_u16(&body, &flags) ||
		    !cursor_u32(&body, &size) || !cursor_slice(&body, size, &piece) ||
		    !join(framer, piece))
			return FRAME_DAMAGED;
		if (flags & NOTE_CONTINUES || kind == NOTE_WHOLE_SAMPLE)
			result = next_piece(framer, frame); /* Or the stand-in, to pass over. */
	}
	if (result != FRAME_READ)
		return result;
	if (kind == NOTE_HIDDEN_RECORD || kind == NOTE_WHOLE_SAMPLE)
		return unwrap(framer, frame);
	frame->note = (enum note_kind)kind;
	frame->body = bytes_cursor(&framer->joined);
	return FRAME_READ;
}

enum frame_result framer_next(struct framer *framer, struct frame *frame)
{
	uint64_t start = framer->region.start;
	enum frame_result result = framer_next_stored(framer, frame);

	if (result != FRAME_READ || LIKELY(frame->header.type < RECORD_FIRST_TOOL_TYPE))
		return result;
	framer->joined.size = 0;
	if (frame->header.type == RECORD_SPLIT)
		result = join_split(framer, frame);
	else if (is_note(frame))
		result = join_note(framer, frame);
	if (result != FRAME_READ)
		framer->region.start = start;
	return result;
}

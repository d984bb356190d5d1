#include "client/perfdata/contents.h"

#include <inttypes.h>
#include <stdio.h>

#include "client/perfdata/features.h"
#include "common/base/io.h"

#define IDS_SIZE_MAX (128 * MIB)
#define ATTR_SIZE_MAX (4 * KIB)

struct section {
	uint64_t offset;
	uint64_t size;
};

struct file_header {
	uint64_t size;
	uint64_t attr_size;
	struct section attrs;
	struct section data;
	uint64_t features[PERFDATA_FEATURE_COUNT / 64];
};

void contents_deinit(struct contents *contents)
{
	input_file_close(&contents->input);
	perfdata_info_deinit(&contents->info);
	vec_deinit(&contents->sources);
	vec_deinit(&contents->runs);
	VEC_FOR_EACH (fd, &contents->descriptors)
		close_fd(fd);
	vec_deinit(&contents->descriptors);
}

static bool read_section(struct cursor *c, struct section *section)
{
	return cursor_u64(c, &section->offset) && cursor_u64(c, &section->size);
}

/* False if it does not lie within the file. */
static bool locate(const struct contents *contents, struct section section, struct region *region)
{
	uint64_t size = contents->input.size;

	if (section.offset > size || section.size > size - section.offset)
		return false;
	*region = (struct region){ contents->input.fd, section.offset,
				   section.offset + section.size, contents->data.swap };
	return true;
}

static bool load(const struct contents *contents, struct section section, size_t limit,
		 struct bytes *buffer, struct cursor *c)
{
	struct region region;

	buffer->size = 0;
	if (section.size > limit || !locate(contents, section, &region) ||
	    !region_read(region, buffer))
		return false;
	*c = bytes_cursor(buffer);
	c->swap = region.swap;
	return true;
}

/* The bitmap is an array of longs, whose size on a big-endian writer shows only in the result. */
static void mend_bitmap(uint64_t *features)
{
	if (features[0] & 1u << FEATURE_HOSTNAME || !(features[0] >> 32 & 1u << FEATURE_HOSTNAME))
		return;
	for (size_t i = 0; i < PERFDATA_FEATURE_COUNT / 64; i++)
		features[i] = features[i] << 32 | features[i] >> 32;
}

static bool parse_header(struct contents *contents, struct file_header *header)
{
	AUTO(bytes_deinit) struct bytes buffer = { 0 };
	struct section whole = { 0, MIN(contents->input.size, (uint64_t)FILE_HEADER_SIZE) };
	struct cursor c;

	if (!load(contents, whole, FILE_HEADER_SIZE, &buffer, &c) || !cursor_skip(&c, MAGIC_SIZE))
		return false;
	c.swap = contents->data.swap = memcmp(c.data, PERFDATA_MAGIC_SWAPPED, MAGIC_SIZE) == 0;
	if (!cursor_u64(&c, &header->size))
		return false;
	if (header->size == PIPE_HEADER_SIZE)
		return true;
	if (!cursor_u64(&c, &header->attr_size) || !read_section(&c, &header->attrs) ||
	    !read_section(&c, &header->data) || !cursor_skip(&c, SECTION_SIZE))
		return false;
	/* The first version of the format had no features. */
	for (size_t i = 0; header->size >= FILE_HEADER_SIZE && i < ARRAY_SIZE(header->features);
	     i++)
		if (!cursor_u64(&c, &header->features[i]))
			return false;
	if (c.swap)
		mend_bitmap(header->features);
	return true;
}

bool contents_add_event(struct contents *contents, struct cursor attr, struct cursor ids,
			struct error *err)
{
	struct perfdata_info *info = &contents->info;
	struct perfdata_attr parsed;

	if (info->events.count == PERFDATA_EVENTS_MAX)
		return error_set(err, "it has more than %d events", PERFDATA_EVENTS_MAX);
	if (!perfdata_attr_parse(attr, &parsed))
		return error_set(err, "the description of its events is damaged");
	perfdata_add_event(info, NULL, &parsed);
	for (uint64_t id; cursor_u64(&ids, &id);)
		perfdata_add_id(info, (uint32_t)info->events.count - 1, id);
	return true;
}

/* The header's attr_size counts: in real files it disagrees with each attr's own. */
static bool read_events(struct contents *contents, const struct file_header *header,
			struct error *err)
{
	AUTO(bytes_deinit) struct bytes table = { 0 }, list = { 0 };
	uint64_t budget = MIN(contents->input.size, IDS_SIZE_MAX);
	struct cursor c, attr, ids;
	struct section section;

	if (header->attr_size <= SECTION_SIZE || header->attr_size > ATTR_SIZE_MAX ||
	    !load(contents, header->attrs, PERFDATA_EVENTS_MAX * ATTR_SIZE_MAX, &table, &c))
		return error_set(err, "it is damaged or cut short before its first record");
	while (cursor_slice(&c, header->attr_size - SECTION_SIZE, &attr) &&
	       read_section(&c, &section)) {
		if (!load(contents, section, (size_t)budget, &list, &ids))
			return error_set(err, "the ids of its events are damaged");
		budget -= section.size;
		if (!contents_add_event(contents, attr, ids, err))
			return false;
	}
	return true;
}

void contents_decode_feature(struct contents *contents, unsigned number, struct cursor bytes)
{
	/* perf in pipe mode sends features that it has nothing to put in. */
	if (cursor_left(&bytes) && !feature_decode(&contents->info, number, bytes))
		contents_warn(contents, "has a damaged %s section; some names may be missing",
			      feature_name(number));
}

static void decode_features(struct contents *contents)
{
	for (unsigned number = 0; number < PERFDATA_FEATURE_COUNT; number++) {
		struct region region = contents->features[number];
		struct section section = { region.start, region.end - region.start };
		AUTO(bytes_deinit) struct bytes buffer = { 0 };
		struct cursor c;

		if (!region.end || !feature_is_decoded(number) ||
		    (number == FEATURE_FILE2 && contents->features[FEATURE_FILE].end))
			continue;
		if (load(contents, section, FEATURE_SIZE_MAX, &buffer, &c))
			contents_decode_feature(contents, number, c);
		else
			contents_warn(contents, "has a %s section that is too large or unreadable",
				      feature_name(number));
	}
}

/* Returns whether all that the header lists are there. */
static bool find_features(struct contents *contents, const struct file_header *header)
{
	AUTO(bytes_deinit) struct bytes buffer = { 0 };
	struct section slot = { contents->data.end, SECTION_SIZE }, section;
	bool whole = true;
	struct cursor c;

	for (unsigned number = 0; number < PERFDATA_FEATURE_COUNT; number++) {
		if (!(header->features[number / 64] >> number % 64 & 1))
			continue;
		whole &= load(contents, slot, SECTION_SIZE, &buffer, &c) &&
			 read_section(&c, &section) &&
			 locate(contents, section, &contents->features[number]);
		slot.offset += SECTION_SIZE;
	}
	return whole;
}

static bool starts_with_note(struct region data)
{
	AUTO(framer_deinit) struct framer framer = framer_make(data, KIB);
	struct frame frame;

	return framer_next(&framer, &frame) == FRAME_READ && frame.note == NOTE_FEATURE;
}

/* perf leaves the size of the data 0 until it ends; perfd lists no features until then. */
static void find_data_and_features(struct contents *contents, const struct file_header *header)
{
	static const uint64_t none[ARRAY_SIZE(header->features)];
	struct region to_the_end = contents->data;
	bool featureless = memcmp(header->features, none, sizeof none) == 0;
	bool has_data = locate(contents, header->data, &contents->data);
	bool has_features = has_data && find_features(contents, header);

	if (has_data && (header->data.size ? featureless && starts_with_note(to_the_end) :
					     featureless || !has_features)) {
		contents_warn(contents,
			      "is unfinished: its recorder is still running, was killed or "
			      "ran out of space; reading what it holds");
		memset(contents->features, 0, sizeof contents->features);
		contents->data = to_the_end;
	} else if (!has_features) {
		contents_warn(contents, "is truncated at %" PRIu64 " bytes; reading what it holds",
			      contents->input.size);
	} else {
		return;
	}
	contents->lacks_features = true;
}

bool contents_read_header(struct contents *contents, struct error *err)
{
	struct file_header header = { 0 };

	if (!parse_header(contents, &header))
		return error_set(err, "it is truncated within its header");
	contents->is_pipe = header.size == PIPE_HEADER_SIZE;
	contents->data.fd = contents->input.fd;
	contents->data.end = contents->input.size;
	contents->data.start = contents->is_pipe ? PIPE_HEADER_SIZE :
						   MIN(header.data.offset, contents->input.size);
	if (contents->is_pipe)
		return true;
	if (!read_events(contents, &header, err))
		return false;
	find_data_and_features(contents, &header);
	decode_features(contents);
	return true;
}

struct order_key contents_key_of(const struct contents *contents, const struct frame *frame)
{
	struct order_key key = { .is_sample = frame->header.type == RECORD_SAMPLE };
	struct cursor body = frame->body;

	if (frame->header.type >= RECORD_FIRST_TOOL_TYPE || !contents->info.events.count)
		return key;

	const struct record_layout *layout =
		&contents->info.events.items[contents_event_of(contents, frame)]->layout;
	uint64_t fields = layout->sample_type;
	size_t before =
		!!(fields & SAMPLE_IDENTIFIER) + !!(fields & SAMPLE_IP) + !!(fields & SAMPLE_TID);
	size_t from_end = 1 + !!(fields & SAMPLE_ID) + !!(fields & SAMPLE_STREAM_ID) +
			  !!(fields & SAMPLE_CPU) + !!(fields & SAMPLE_IDENTIFIER);

	if (fields & SAMPLE_TIME && (key.is_sample || layout->sample_id_all) &&
	    cursor_seek(&body, key.is_sample ? 8 * before : (uint64_t)body.size - 8 * from_end))
		cursor_u64(&body, &key.time);
	/* perf writes all ones in the trailers of some records that it makes up. */
	if (key.time == UINT64_MAX)
		key.time = 0;
	return key;
}

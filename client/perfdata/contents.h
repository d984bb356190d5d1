/*
 * What opening a perf.data file finds: its description, where its features are, and its records as
 * runs, each of which is in time order. Shared by the parts of the reader.
 */
#pragma once

#include "client/perfdata/frames.h"
#include "client/perfdata/reader.h"

/* Records are ordered by time, and at equal times samples come last. */
struct order_key {
	uint64_t time;
	bool is_sample;
};

/* Kept small: a file of perf has one for each CPU and round. */
struct run {
	uint64_t start;
	uint64_t end;
	uint64_t first_time;
	uint32_t source; /* Index into contents.sources. */
	bool first_is_sample;
};

struct contents {
	struct input_file input;
	notice_function *notice;
	void *context;

	struct perfdata_info info;
	struct region features[PERFDATA_FEATURE_COUNT]; /* `end` is 0 in an absent one. */
	struct region data;
	bool is_pipe;
	bool lacks_features; /* The file is unfinished or cut short, and has been reported. */

	VEC(struct region) sources; /* Where there are records. */
	VEC(struct run) runs;
	VEC(int) descriptors; /* Of the sources that lie in other files. */
};

/* Reads the header, the events and the features. */
bool contents_read_header(struct contents *contents, struct error *err);
/* Passes over the records once: finds the runs, and what the records add to the description. */
bool contents_survey(struct contents *contents, struct error *err);
void contents_deinit(struct contents *contents);

/* The message gets the file's name put before it. */
#define contents_warn(contents, format, ...)                                                       \
	notice_send((contents)->notice, (contents)->context, "%s " format, (contents)->input.name, \
		    ##__VA_ARGS__)
bool contents_add_event(struct contents *contents, struct cursor attr, struct cursor ids,
			struct error *err);
void contents_decode_feature(struct contents *contents, unsigned number, struct cursor bytes);

static inline bool order_key_less(struct order_key a, struct order_key b)
{
	return a.time != b.time ? a.time < b.time : a.is_sample < b.is_sample;
}

/* An id that is not listed stands for the first event. There must be one. */
static inline uint32_t contents_event_of(const struct contents *contents, const struct frame *frame)
{
	const struct perfdata_info *info = &contents->info;
	uint32_t event = 0;
	uint64_t id;

	if (info->events.count > 1 &&
	    record_peek_id(&info->events.items[0]->layout, frame->header.type, frame->body, &id))
		perfdata_event_of_id(info, id, &event);
	return event;
}

/* A time of 0 means that the record has none. */
struct order_key contents_key_of(const struct contents *contents, const struct frame *frame);

#include "client/perfdata/reader.h"

#include <inttypes.h>

#include "client/perfdata/contents.h"
#include "client/perfdata/features.h"
#include "common/base/text.h"

#define READ_SIZE_MAX (128 * KIB)
#define READ_SIZE_MIN ((size_t)256)
#define BUFFER_BUDGET (8 * MIB)

/* A run that has begun, with its next record read. */
struct open_run {
	struct framer framer;
	struct frame frame;
	struct order_key key;
	uint64_t place; /* In the file's order, which settles ties. */
};

struct waiting_run {
	struct order_key first;
	uint32_t place;
};

struct perfdata_reader {
	struct contents contents;
	bool keeps_order; /* perfd wrote the records in the order in which to replay them. */

	VEC(struct waiting_run) waiting; /* Sorted. */
	size_t next_waiting;
	VEC(struct open_run *) heap;
	bool top_is_spent; /* Its record has been returned. */

	/* From simpleperf's record that describes the next sample. */
	bool has_unwinding_result;
	uint64_t unwinding_error;
	uint64_t unwinding_error_address;

	uint64_t samples;
	uint64_t malformed;
	struct error first_malformed;
	bool has_reported;
};

static bool comes_before(struct order_key a, uint64_t a_place, struct order_key b, uint64_t b_place)
{
	return order_key_less(a, b) || (!order_key_less(b, a) && a_place < b_place);
}

static int compare_waiting(const void *a, const void *b)
{
	const struct waiting_run *left = a, *right = b;

	return comes_before(right->first, right->place, left->first, left->place) -
	       comes_before(left->first, left->place, right->first, right->place);
}

static bool find_runs(struct perfdata_reader *reader, struct error *err)
{
	struct contents *contents = &reader->contents;
	const struct perfdata_info *info = &contents->info;
	bool is_plain = !contents->lacks_features && perfdata_meta(info, META_FORMAT) &&
			!perfdata_meta(info, META_ORIGIN);

	if (!is_plain && !contents_survey(contents, err))
		return false;
	/* An unfinished file has only now told who wrote it. */
	reader->keeps_order = perfdata_meta(&contents->info, META_FORMAT);
	if (reader->keeps_order) {
		contents->runs.count = 0;
		vec_push(&contents->runs, (struct run){ .region = contents->data });
	}
	for (uint32_t i = 0; i < contents->runs.count; i++)
		vec_push(&reader->waiting,
			 (struct waiting_run){ contents->runs.items[i].first, i });
	vec_sort(&reader->waiting, compare_waiting);
	return true;
}

static bool check_contents(const struct perfdata_info *info, struct error *err)
{
	const char *format = perfdata_meta(info, META_FORMAT);

	if (format && !text_equal(format, "1"))
		return error_set(err, "a newer perfc wrote it, in format %s", format);
	return info->events.count || error_set(err, "it describes no events");
}

struct perfdata_reader *perfdata_reader_new(struct input_file *input, perfdata_notice *notice,
					    void *context, struct error *err)
{
	AUTO(perfdata_reader_freep) struct perfdata_reader *reader = NEW(struct perfdata_reader);
	struct contents *contents = &reader->contents;

	contents->input = *input;
	contents->notice = notice;
	contents->context = context;
	*input = (struct input_file){ .fd = -1 };
	if (contents->input.format != INPUT_PERF_DATA) {
		error_format(err, 0, "%s is a report-sample file, and this needs perf.data",
			     contents->input.name);
		return NULL;
	}
	if (!contents_read_header(contents, err) || !find_runs(reader, err) ||
	    !check_contents(&contents->info, err)) {
		error_format_prefix(err, "cannot read %s", contents->input.name);
		return NULL;
	}
	features_settle(&contents->info);
	return TAKE(reader);
}

struct perfdata_reader *perfdata_reader_open(const char *path, perfdata_notice *notice,
					     void *context, struct error *err)
{
	struct input_file input;

	return input_file_open(&input, path, err) ?
		       perfdata_reader_new(&input, notice, context, err) :
		       NULL;
}

static void open_run_free(struct open_run *run)
{
	framer_deinit(&run->framer);
	free(run);
}

void perfdata_reader_rewind(struct perfdata_reader *reader)
{
	VEC_FOR_EACH (run, &reader->heap)
		open_run_free(*run);
	reader->heap.count = reader->next_waiting = 0;
	reader->samples = reader->malformed = 0;
	reader->top_is_spent = reader->has_unwinding_result = false;
}

void perfdata_reader_free(struct perfdata_reader *reader)
{
	if (!reader)
		return;
	perfdata_reader_rewind(reader);
	vec_deinit(&reader->heap);
	vec_deinit(&reader->waiting);
	contents_deinit(&reader->contents);
	free(reader);
}

const struct perfdata_info *perfdata_reader_info(const struct perfdata_reader *reader)
{
	return &reader->contents.info;
}

bool perfdata_reader_feature(const struct perfdata_reader *reader, unsigned number,
			     struct bytes *out)
{
	if (number >= PERFDATA_FEATURE_COUNT)
		return false;

	struct region region = reader->contents.features[number];

	return region.end && region.end - region.start <= FEATURE_SIZE_MAX &&
	       region_read(region, out);
}

bool perfdata_reader_is_swapped(const struct perfdata_reader *reader)
{
	return reader->contents.data.swap;
}

bool perfdata_reader_trailing(const struct perfdata_reader *reader, uint64_t offset, size_t size,
			      struct bytes *out, struct error *err)
{
	const struct open_run *run = reader->heap.items[0];
	struct region range = run->framer.region;

	range.start -= run->frame.trailing_size - offset;
	range.end = range.start + size;
	return region_read(range, out) ||
	       error_errno(err, "cannot read %s", reader->contents.input.name);
}

static bool is_earlier(const struct open_run *a, const struct open_run *b)
{
	return comes_before(a->key, a->place, b->key, b->place);
}

static void sift_down(struct open_run **heap, size_t count)
{
	struct open_run *run = heap[0];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && is_earlier(heap[child + 1], heap[child]);
		if (!is_earlier(heap[child], run))
			break;
		heap[at] = heap[child];
	}
	heap[at] = run;
}

static void sift_up(struct open_run **heap, size_t at)
{
	struct open_run *run = heap[at];

	for (; at && is_earlier(run, heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = run;
}

/* Returns 1 if the run has another record, 0 if not, and -1 on failure. */
static int advance(struct perfdata_reader *reader, struct open_run *run, struct error *err)
{
	const struct contents *contents = &reader->contents;

	if (reader->contents.runs.count > 1)
		run->framer.read_size =
			MAX(MIN(BUFFER_BUDGET / (reader->heap.count + 1), READ_SIZE_MAX),
			    READ_SIZE_MIN);

	enum frame_result result = framer_next(&run->framer, &run->frame);

	if (LIKELY(result == FRAME_READ)) {
		if (reader->keeps_order)
			return 1;

		struct order_key key = contents_key_of(contents, &run->frame);

		if (key.time)
			run->key = key;
		return 1;
	}
	if (result == FRAME_FAILED) {
		error_format_errno(err, "cannot read %s", contents->input.name);
		return -1;
	}
	if (result != FRAME_END && !contents->lacks_features && !reader->has_reported)
		contents_warn(contents,
			      "is damaged or truncated at byte %" PRIu64 "; the rest is left out",
			      run->framer.region.start);
	return 0;
}

static bool advance_top(struct perfdata_reader *reader, struct error *err)
{
	struct open_run **heap = reader->heap.items;
	int got = advance(reader, heap[0], err);

	if (got <= 0) {
		open_run_free(heap[0]);
		heap[0] = heap[--reader->heap.count];
	}
	if (reader->heap.count > 1)
		sift_down(heap, reader->heap.count);
	return got >= 0;
}

/* A run gets its buffer only when its time has come, so few have one at once. */
static bool open_due_runs(struct perfdata_reader *reader, struct error *err)
{
	while (reader->next_waiting < reader->waiting.count) {
		const struct waiting_run *next = &reader->waiting.items[reader->next_waiting];
		const struct open_run *top = reader->heap.count ? reader->heap.items[0] : NULL;

		if (top && comes_before(top->key, top->place, next->first, next->place))
			break;

		struct open_run *run = NEW(struct open_run);
		int got;

		run->framer =
			framer_make(reader->contents.runs.items[next->place].region, READ_SIZE_MAX);
		run->key = next->first;
		run->place = next->place;
		reader->next_waiting++;
		if ((got = advance(reader, run, err)) > 0) {
			vec_push(&reader->heap, run);
			sift_up(reader->heap.items, reader->heap.count - 1);
			continue;
		}
		open_run_free(run);
		if (got < 0)
			return false;
	}
	return true;
}

static void take_unwinding_result(struct perfdata_reader *reader, struct cursor body)
{
	reader->has_unwinding_result = cursor_skip(&body, 2 * sizeof(uint64_t)) &&
				       cursor_u64(&body, &reader->unwinding_error) &&
				       cursor_u64(&body, &reader->unwinding_error_address);
}

static void add_unwinding_result(struct perfdata_reader *reader, struct perfdata_entry *entry)
{
	/* By the error codes of Android's libunwindstack. */
	static const enum stack_end ends[] = {
		STACK_COMPLETE,	  STACK_OUT_OF_STACK, STACK_NO_UNWIND_INFO, STACK_BAD_UNWIND_INFO,
		STACK_NO_MAPPING, STACK_TOO_DEEP,     STACK_BAD_FRAME,	    STACK_NO_FILE,
	};

	reader->has_unwinding_result = false;
	entry->unwinding_error = reader->unwinding_error;
	entry->unwinding_error_address = reader->unwinding_error_address;
	entry->has_stack_end = true;
	entry->stack_end = entry->unwinding_error < ARRAY_SIZE(ends) ?
				   ends[entry->unwinding_error] :
				   STACK_BAD_UNWIND_INFO;
}

static void read_stack_end(uint64_t fields, struct perfdata_entry *entry)
{
	size_t before = !!(fields & SAMPLE_IDENTIFIER) + !!(fields & SAMPLE_IP) +
			!!(fields & SAMPLE_TID) + !!(fields & SAMPLE_TIME) +
			!!(fields & SAMPLE_ADDR) + !!(fields & SAMPLE_ID) +
			!!(fields & SAMPLE_STREAM_ID);
	struct cursor c = entry->body;
	bool at_end = !(fields & SAMPLE_CPU);
	uint32_t first, tag;

	if (!cursor_seek(&c, at_end ? (uint64_t)c.size - 8 : 8 * before) ||
	    !cursor_u32(&c, &first) || !cursor_u32(&c, &tag) ||
	    (at_end && first != STACK_END_MARK) || (tag & ~STACK_END_MASK) != STACK_END_TAG ||
	    (tag & STACK_END_MASK) >= STACK_END_COUNT)
		return;
	entry->body.size -= at_end ? 8 : 0;
	entry->has_stack_end = true;
	entry->stack_end = (enum stack_end)(tag & STACK_END_MASK);
}

static void complete_sample(struct perfdata_reader *reader, const struct perfdata_attr *attr,
			    struct perfdata_entry *entry)
{
	reader->samples++;
	if (!(attr->sample_type & SAMPLE_PERIOD))
		entry->record.sample.period = attr->flags & ATTR_FREQ ? 1 : MAX(attr->period, 1u);
	if (reader->has_unwinding_result)
		add_unwinding_result(reader, entry);
	read_stack_end(attr->sample_type, entry);
}

/* False for a record to pass over. */
static bool decode(struct perfdata_reader *reader, const struct frame *frame,
		   struct perfdata_entry *entry)
{
	if (frame->note)
		return false;

	uint32_t number = contents_event_of(&reader->contents, frame);
	const struct perfdata_event *event = reader->contents.info.events.items[number];

	if (!record_parse(&event->layout, frame->header, frame->body, &entry->record,
			  reader->malformed ? NULL : &reader->first_malformed)) {
		reader->malformed++;
		return false;
	}
	entry->event = number;
	entry->has_stack_end = false;
	entry->stack_end = STACK_NOT_UNWOUND;
	entry->rest = (struct cursor){ 0 };
	entry->body = frame->body;
	entry->trailing_size = frame->trailing_size;
	entry->unwinding_error = entry->unwinding_error_address = 0;
	if (frame->header.type == RECORD_SAMPLE)
		complete_sample(reader, &event->attr, entry);
	else if (frame->header.type == RECORD_UNWINDING_RESULT)
		take_unwinding_result(reader, frame->body);
	return true;
}

static int reach_end(struct perfdata_reader *reader, struct error *err)
{
	if (reader->malformed && !reader->samples) {
		error_format(err, 0, "cannot read %s: none of its samples can be decoded (%s)",
			     reader->contents.input.name, reader->first_malformed.text);
		return -1;
	}
	if (reader->malformed && !reader->has_reported)
		contents_warn(&reader->contents,
			      "has %" PRIu64 " malformed records, which are left out (%s)",
			      reader->malformed, reader->first_malformed.text);
	reader->has_reported = true;
	return 0;
}

int perfdata_reader_next(struct perfdata_reader *reader, struct perfdata_entry *entry,
			 struct error *err)
{
	do {
		bool spent = reader->top_is_spent;

		reader->top_is_spent = false;
		if ((spent && !advance_top(reader, err)) || !open_due_runs(reader, err))
			return -1;
		if (!reader->heap.count)
			return reach_end(reader, err);
		reader->top_is_spent = true;
	} while (!decode(reader, &reader->heap.items[0]->frame, entry));
	return 1;
}

#include "client/rewrite/state.h"

#include "common/base/text.h"

/* A mapping of a kernel or a module. Inputs that have an equal one share it. */
struct kernel_part {
	struct mapped_object object;
	struct record record;
	char path[];
};

static bool is_mmap(const struct record *record)
{
	return record->header.type == RECORD_MMAP || record->header.type == RECORD_MMAP2;
}

/* The output says these things in its header and features, or they speak of the input's storage. */
static bool is_superseded(struct rewrite *rewrite, struct lane *lane, uint32_t type)
{
	switch (type) {
	case RECORD_ATTR:
	case RECORD_TRACING_DATA:
	case RECORD_BUILD_ID:
	case RECORD_FINISHED_ROUND:
	case RECORD_FEATURE:
	case RECORD_FINISHED_INIT:
	case RECORD_DSO:
	case RECORD_SYMBOL:
	case RECORD_EVENT_IDS:
		return true;
	case RECORD_ID_INDEX: /* These name ids, which only the first input keeps. */
	case RECORD_EVENT_UPDATE:
	case RECORD_THREAD_MAP: /* A file has one of each of these. */
	case RECORD_CPU_MAP:
	case RECORD_SIMPLEPERF_TRACING_DATA:
		return lane != rewrite->lanes.items;
	case RECORD_KERNEL_SYMBOLS: /* Every reader takes it for the first kernel's. */
		return !text_equal(rewrite_file(rewrite, lane, PERFDATA_KERNEL_PATH)->path,
				   PERFDATA_KERNEL_PATH);
	default:
		return false;
	}
}

static void add_part(struct address_space *space, struct kernel_part *part)
{
	const struct mmap_record *mmap = &part->record.mmap;

	address_space_add(space,
			  (struct mapping){ mmap->start,
					    mmap->start + MIN(mmap->size, UINT64_MAX - mmap->start),
					    mmap->file_offset, &part->object });
}

static void remember_kernel_part(struct rewrite *rewrite, struct lane *lane,
				 const struct record *record)
{
	const struct mmap_record *mmap = &record->mmap;
	size_t size = strlen(mmap->path) + 1;
	uint64_t key = hash_pair(hash_pair(hash_bytes(mmap->path, size), mmap->start), mmap->size);
	struct kernel_part *part = map_get(&rewrite->kernel_parts, key);

	if (!part) {
		part = xcalloc(1, sizeof *part + size);
		part->record = (struct record){ { RECORD_MMAP, MISC_KERNEL }, .pid = UINT32_MAX };
		part->record.mmap =
			(struct mmap_record){ mmap->start, mmap->size, mmap->file_offset,
					      memcpy(part->path, mmap->path, size) };
		map_put(&rewrite->kernel_parts, key, part);
	}
	add_part(&lane->kernel, part);
	add_part(&rewrite->kernel, part);
}

/* All processes share one kernel, so an input from another must put its own back before use. */
static bool restore_kernel_part(struct rewrite *rewrite, const struct lane *lane, uint64_t address,
				struct error *err)
{
	const struct mapping *own = address_space_find(&lane->kernel, address);
	const struct mapping *current = own ? address_space_find(&rewrite->kernel, address) : NULL;

	if (!own || (current && current->object == own->object))
		return true;

	struct kernel_part *part = CONTAINER_OF(own->object, struct kernel_part, object);
	struct perfdata_entry entry = { .record = part->record };

	entry.record.time = lane->entry.record.time;
	add_part(&rewrite->kernel, part);
	return perfdata_writer_write(rewrite->writer, &entry, err);
}

static bool restore_kernel(struct rewrite *rewrite, const struct lane *lane, struct error *err)
{
	const struct record *record = &lane->entry.record;
	struct cursor chain = record->sample.callchain;
	uint64_t address = record->sample.ip;

	if ((record->header.misc & MISC_CPUMODE_MASK) != MISC_KERNEL)
		return true;
	do {
		if (address < CONTEXT_FIRST && !restore_kernel_part(rewrite, lane, address, err))
			return false;
	} while (cursor_u64(&chain, &address) && address != CONTEXT_USER);
	return true;
}

static void convert_mmap(struct rewrite *rewrite, struct lane *lane, struct record *record)
{
	bool in_kernel = (record->header.misc & MISC_CPUMODE_MASK) == MISC_KERNEL;
	const char *path = record->mmap.path;

	if (in_kernel && text_after(path, PERFDATA_KERNEL_PATH)) {
		const char *kernel = rewrite_file(rewrite, lane, PERFDATA_KERNEL_PATH)->path;

		record->mmap.path = text_equal(kernel, PERFDATA_KERNEL_PATH) ? path : kernel;
	} else {
		record->mmap.path = rewrite_file(rewrite, lane, path)->path;
	}
	if (in_kernel && rewrite->lanes.count > 1)
		remember_kernel_part(rewrite, lane, record);
}

/* The first address of each context is where the CPU was. Those after it are return addresses. */
static void make_call_sites(struct bytes *out, const struct lane *lane, struct cursor *chain)
{
	unsigned offset = arch_call_site_offset(perfdata_arch(lane->info));
	bool exact = true;

	out->size = 0;
	for (uint64_t word; cursor_u64(chain, &word); exact = word >= CONTEXT_FIRST)
		bytes_u64(out,
			  exact || word >= CONTEXT_FIRST || word < offset ? word : word - offset);
	*chain = bytes_cursor(out);
}

static void convert_counters(struct bytes *out, const struct lane *lane, uint64_t format,
			     struct cursor *counters)
{
	size_t times = format & READ_GROUP ?
			       0 :
			       !!(format & READ_TIME_ENABLED) + !!(format & READ_TIME_RUNNING);
	size_t id_at = 1 + times, each = id_at + 1 + !!(format & READ_LOST);
	uint64_t word;

	out->size = 0;
	for (size_t i = 0; cursor_u64(counters, &word); i++)
		bytes_u64(out, i % each == id_at ? lane_id(lane, word) : word);
	*counters = bytes_cursor(out);
}

/* The fields that hold what the output has renumbered. */
static void convert_fields(struct bytes *out, const struct lane *lane,
			   const struct tracepoint *format, uint16_t id, struct cursor *raw)
{
	out->size = 0;
	bytes_add(out, raw->data, raw->size);
	VEC_FOR_EACH (field, &format->fields) {
		uint64_t value;

		if (field->is_dynamic || !tracepoint_field_number(field, *raw, &value))
			continue;
		if (field->size == sizeof id && text_equal(field->name, "common_type")) {
			memcpy(out->data + field->offset, &id, sizeof id);
		} else if (field->size == sizeof(uint32_t) &&
			   (text_equal(field->name, "pid") ||
			    text_ends_with(field->name, "_pid"))) {
			uint32_t task = lane_task(lane, (uint32_t)value);

			memcpy(out->data + field->offset, &task, sizeof task);
		}
	}
	*raw = bytes_cursor(out);
}

static void convert_sample(struct rewrite *rewrite, struct lane *lane,
			   const struct perfdata_event *event)
{
	struct sample_record *sample = &lane->entry.record.sample;
	uint64_t config = rewrite->info.events.items[lane->entry.event]->attr.config;

	/* Unwinding has made a chain of call sites already. */
	if (!lane->info->has_call_sites && sample->callchain.data != rewrite->chain.data)
		make_call_sites(&rewrite->chain, lane, &sample->callchain);
	if (sample->counters.size && event->layout.read_format & READ_ID)
		convert_counters(&rewrite->counters, lane, event->layout.read_format,
				 &sample->counters);
	if (event->tracepoint && (lane->new_tasks.count || config != event->attr.config))
		convert_fields(&rewrite->raw, lane, event->tracepoint, (uint16_t)config,
			       &sample->raw);
}

static bool copy_trailing(struct rewrite *rewrite, const struct lane *lane, struct error *err)
{
	const struct perfdata_reader *reader = selection_reader(lane->selection);
	uint64_t size = lane->entry.trailing_size;

	for (uint64_t at = 0; at < size; at += rewrite->raw.size) {
		rewrite->raw.size = 0;
		if (!perfdata_reader_trailing(reader, at, (size_t)MIN(size - at, MIB),
					      &rewrite->raw, err) ||
		    !perfdata_writer_append(rewrite->writer, bytes_cursor(&rewrite->raw), err))
			return false;
	}
	return true;
}

static bool release_unwinding_result(struct rewrite *rewrite, struct lane *lane, struct error *err)
{
	struct perfdata_entry entry = { .record.header.type = RECORD_UNWINDING_RESULT,
					.rest = bytes_cursor(&lane->unwinding_result) };

	lane->unwinding_result.size = 0;
	return !entry.rest.size || !lane->entry.has_stack_end ||
	       perfdata_writer_write(rewrite->writer, &entry, err);
}

static bool write_sample(struct rewrite *rewrite, struct lane *lane,
			 const struct perfdata_event *event, struct error *err)
{
	convert_sample(rewrite, lane, event);
	return (rewrite->lanes.count == 1 || restore_kernel(rewrite, lane, err)) &&
	       release_unwinding_result(rewrite, lane, err) &&
	       perfdata_writer_write(rewrite->writer, &lane->entry, err);
}

static void follow_sleepers(struct lane *lane, const struct record *record, enum event_role role)
{
	uint32_t type = record->header.type;
	bool is_switch = type == RECORD_SWITCH || type == RECORD_SWITCH_CPU_WIDE;

	if (type == RECORD_SAMPLE && role == EVENT_OFF_CPU && record->pid)
		map_put_number(&lane->sleepers, record->tid, record->pid);
	else if ((type == RECORD_SAMPLE && role == EVENT_PLAIN) ||
		 (is_switch && !(record->header.misc & MISC_SWITCH_OUT)))
		map_remove(&lane->sleepers, record->tid);
}

static bool returns_later(const struct rewrite *rewrite, const struct lane *ended, uint32_t tid)
{
	VEC_FOR_EACH (lane, &rewrite->lanes)
		if (lane->first_time + lane->shift > ended->time && map_get(&lane->tasks, tid))
			return true;
	return false;
}

/* Or the gap before a later input, in which nobody was looking, would count as time off the CPU. */
bool rewrite_end_lane(struct rewrite *rewrite, const struct lane *lane, struct error *err)
{
	MAP_FOR_EACH (slot, &lane->sleepers) {
		struct perfdata_entry entry = {
			.record = { .header.type = RECORD_SWITCH,
				    .pid = lane_task(lane,
						     map_get_number(&lane->sleepers, slot->key)),
				    .tid = lane_task(lane, (uint32_t)slot->key),
				    .time = lane->time },
		};

		if (returns_later(rewrite, lane, entry.record.tid) &&
		    !perfdata_writer_write(rewrite->writer, &entry, err))
			return false;
	}
	return true;
}

bool rewrite_record(struct rewrite *rewrite, struct lane *lane, struct error *err)
{
	struct perfdata_entry *entry = &lane->entry;
	struct record *record = &entry->record;
	const struct perfdata_event *event = lane->info->events.items[entry->event];
	uint32_t type = record->header.type;

	if (is_superseded(rewrite, lane, type))
		return true;
	if (type == RECORD_UNWINDING_RESULT) {
		lane->unwinding_result.size = 0;
		bytes_add(&lane->unwinding_result, entry->body.data, entry->body.size);
		return true;
	}
	if (type == RECORD_SAMPLE)
		selection_restate_counters(lane->selection, entry);
	if (lane->info->trace_offcpu)
		follow_sleepers(lane, record, event->role);
	entry->event = lane->new_events.items[entry->event];
	record->id = lane_id(lane, record->id);
	record->pid = lane_task(lane, record->pid);
	record->tid = lane_task(lane, record->tid);
	/* A record without a time gets its input's, or readers that sort would move it. */
	if (rewrite->lanes.count > 1)
		record->time = record->time && record->time != UINT64_MAX ?
				       record->time + lane->shift :
				       lane->time;
	if (type == RECORD_SAMPLE)
		return write_sample(rewrite, lane, event, err);
	if (is_mmap(record))
		convert_mmap(rewrite, lane, record);
	if (type == RECORD_FORK || type == RECORD_EXIT) {
		record->parent.pid = lane_task(lane, record->parent.pid);
		record->parent.tid = lane_task(lane, record->parent.tid);
	}
	return perfdata_writer_write(rewrite->writer, entry, err) &&
	       copy_trailing(rewrite, lane, err);
}

#include "client/export/pprof.h"

#define ZLIB_CONST
#include <zlib.h>

#include "client/profile/call_tree.h"
#include "common/base/names.h"
#include "common/base/text.h"
#include "proto/pprof.pb-c.h"

#define CHUNK (64 * KIB)
#define GZIP_WINDOW_BITS (15 + 16)

/* What pprof shows as labels. Each is the label of a node above the stacks that have it. */
struct context {
	const struct profile_event *event;
	const struct profile_thread *thread;
	const struct profile_thread *waker;
	enum cpu_state state;
};

/* Where a frame was first seen to run. pprof wants run-time addresses. */
struct placement {
	const struct profile_mapping *mapping;
	uint64_t ip;
};

struct pprof {
	const struct profile *profile;
	struct call_tree tree;
	struct trie context_keys;
	VEC(struct context) contexts; /* By key number. */
	VEC(struct placement) placements; /* By frame id. */
	VEC(struct call_counts) event_totals; /* By event id. */
	uint64_t first_time;
	uint64_t last_time;
};

/*
 * Protobuf joins the repeated fields of messages that follow one another. So each item is packed
 * as a Profile of its own, and the whole is never in memory uncompressed.
 */
struct encoder {
	const struct pprof *pprof;
	struct bytes *out;
	struct bytes plain;
	z_stream zlib;

	struct names strings;
	struct trie locations; /* Runs of frames that end at one which was not inlined. */
	struct map written_locations;
	struct trie functions;
	struct map mappings; /* From profile_mapping's id to pprof's. */
	VEC(const struct profile_mapping *) mapping_list;
	VEC(uint32_t) columns; /* By event id: the first of its two values. */
	VEC(int64_t) values;
	VEC(uint64_t) stack;
	VEC(const struct profile_frame *) frames;
};

struct pprof *pprof_new(const struct profile *profile)
{
	struct pprof *pprof = NEW(struct pprof);

	pprof->profile = profile;
	pprof->tree.by_frame = true;
	pprof->first_time = UINT64_MAX;
	vec_resize(&pprof->event_totals, profile_event_count(profile));
	return pprof;
}

void pprof_free(struct pprof *pprof)
{
	if (!pprof)
		return;
	call_tree_deinit(&pprof->tree);
	trie_deinit(&pprof->context_keys);
	vec_deinit(&pprof->contexts);
	vec_deinit(&pprof->placements);
	vec_deinit(&pprof->event_totals);
	free(pprof);
}

static uint32_t add_context(struct pprof *pprof, const struct profile_sample *sample)
{
	bool woken = sample->waker && !sample->waker->in_interrupt;
	struct context context = { sample->event, sample->thread,
				   woken ? sample->waker->thread : NULL, sample->state };
	uint64_t waker = context.waker ? (uint64_t)context.waker->id + 1 : 0;
	uint32_t number = trie_add(&pprof->context_keys, context.thread->id, context.event->id,
				   waker << 2 | context.state);

	vec_resize(&pprof->contexts, (size_t)trie_count(&pprof->context_keys) + 1);
	pprof->contexts.items[number] = context;
	return call_tree_label(&pprof->tree, 0, number);
}

static void place_frames(struct pprof *pprof, const struct profile_sample *sample)
{
	vec_resize(&pprof->placements, profile_frame_count(pprof->profile));
	for (size_t level = 0; level < sample->depth; level++) {
		const struct stack_entry *entry = &sample->stack[level];
		struct placement *placement = &pprof->placements.items[entry->frame->id];

		if (!placement->mapping)
			*placement = (struct placement){ entry->mapping, entry->ip };
	}
}

void pprof_add(struct pprof *pprof, const struct profile_sample *sample)
{
	uint32_t context = add_context(pprof, sample), nodes = call_tree_size(&pprof->tree);
	struct call_counts *total = &pprof->event_totals.items[sample->event->id];

	call_tree_add(&pprof->tree, context, sample, sample->period);
	if (call_tree_size(&pprof->tree) != nodes)
		place_frames(pprof, sample);
	total->samples++;
	total->weight += sample->period;
	pprof->first_time = MIN(pprof->first_time, sample->time);
	pprof->last_time = MAX(pprof->last_time,
			       sample->time + (sample->state == CPU_ON ? 0 : sample->period));
}

static void compress_plain(struct encoder *encoder, int flush)
{
	z_stream *zlib = &encoder->zlib;

	zlib->next_in = encoder->plain.data;
	zlib->avail_in = (uInt)encoder->plain.size;
	do {
		zlib->next_out = bytes_extend(encoder->out, CHUNK);
		zlib->avail_out = CHUNK;
		deflate(zlib, flush);
		encoder->out->size -= zlib->avail_out;
	} while (!zlib->avail_out);
	encoder->plain.size = 0;
}

static void emit(struct encoder *encoder, const Pprof__Profile *part)
{
	pprof__profile__pack(part,
			     bytes_extend(&encoder->plain, pprof__profile__get_packed_size(part)));
	if (encoder->plain.size >= CHUNK)
		compress_plain(encoder, Z_NO_FLUSH);
}

#define EMIT_ITEM(encoder, field, item)                         \
	do {                                                    \
		Pprof__Profile part_ = PPROF__PROFILE__INIT;    \
		__typeof__(*part_.field) items_[] = { (item) }; \
                                                                \
		part_.n_##field = 1;                            \
		part_.field = items_;                           \
		emit(encoder, &part_);                          \
	} while (0)

/* Readers print these on terminals, and some insist on UTF-8. */
static int64_t string_of(struct encoder *encoder, const char *text)
{
	AUTO(bytes_deinit) struct bytes printable = { 0 };
	size_t known = encoder->strings.texts.count;
	uint32_t number = names_add(&encoder->strings, text ? text : "");

	if (number == known) {
		text_add_printable(&printable, text ? text : "");
		EMIT_ITEM(encoder, string_table, bytes_string(&printable));
	}
	return number;
}

static uint64_t function_of(struct encoder *encoder, const struct profile_frame *frame)
{
	uint32_t known = trie_count(&encoder->functions);
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.id = trie_add(&encoder->functions, 0, frame->function->id,
			       (uintptr_t)frame->source_file);
	if (function.id > known) {
		function.name = string_of(encoder, frame->function->name);
		function.system_name = string_of(encoder, frame->function->mangled_name);
		function.filename = string_of(encoder, frame->source_file);
		EMIT_ITEM(encoder, function, &function);
	}
	return function.id;
}

static uint64_t mapping_of(struct encoder *encoder, const struct profile_frame *frame)
{
	const struct profile_mapping *mapping = encoder->pprof->placements.items[frame->id].mapping;

	if (!map_get(&encoder->mappings, mapping->id)) {
		vec_push(&encoder->mapping_list, mapping);
		map_put_number(&encoder->mappings, mapping->id,
			       (uint32_t)encoder->mapping_list.count);
	}
	return map_get_number(&encoder->mappings, mapping->id);
}

static void emit_location(struct encoder *encoder, uint64_t id,
			  const struct profile_frame *const *frames, size_t count)
{
	AUTO_FREE Pprof__Line *lines = xcalloc(count, sizeof *lines);
	AUTO_FREE Pprof__Line **pointers = xcalloc(count, sizeof(Pprof__Line *));
	Pprof__Location location = PPROF__LOCATION__INIT;

	for (size_t i = 0; i < count; i++) {
		pprof__line__init(pointers[i] = &lines[i]);
		lines[i].function_id = function_of(encoder, frames[i]);
		lines[i].line = frames[i]->source_line;
	}
	location.id = id;
	location.mapping_id = mapping_of(encoder, frames[count - 1]);
	location.address = encoder->pprof->placements.items[frames[count - 1]->id].ip;
	location.n_line = count;
	location.line = pointers;
	EMIT_ITEM(encoder, location, &location);
}

/* Fills `stack` with the locations from a node outward, and returns the node's context. */
static const struct context *collect_stack(struct encoder *encoder, uint32_t node)
{
	const struct call_tree *tree = &encoder->pprof->tree;
	uint32_t location = 0;

	encoder->stack.count = 0;
	while (call_tree_kind(tree, node) != CALL_NODE_LABEL) {
		const struct profile_frame *frame = profile_frame(
			encoder->pprof->profile, (uint32_t)call_tree_value(tree, node));

		location = trie_add(&encoder->locations, location, 0, frame->id);
		vec_push(&encoder->frames, frame);
		node = call_tree_parent(tree, node);
		if (frame->inlined && call_tree_kind(tree, node) != CALL_NODE_LABEL)
			continue;
		if (!map_get(&encoder->written_locations, location)) {
			map_put_number(&encoder->written_locations, location, 1);
			emit_location(encoder, location, encoder->frames.items,
				      encoder->frames.count);
		}
		vec_push(&encoder->stack, location);
		location = 0;
		encoder->frames.count = 0;
	}
	return &encoder->pprof->contexts.items[call_tree_value(tree, node)];
}

struct labels {
	Pprof__Label items[6];
	Pprof__Label *pointers[6];
	size_t count;
};

static void add_label(struct encoder *encoder, struct labels *labels, const char *key,
		      const char *text)
{
	Pprof__Label *label = labels->pointers[labels->count] = &labels->items[labels->count];

	labels->count++;
	pprof__label__init(label);
	label->key = string_of(encoder, key);
	label->str = string_of(encoder, text);
}

/* As text: pprof takes a number for a quantity, and would add pids up. */
static void add_id_label(struct encoder *encoder, struct labels *labels, const char *key,
			 uint32_t id)
{
	char text[16];

	snprintf(text, sizeof text, "%u", id);
	add_label(encoder, labels, key, text);
}

static void emit_sample(struct encoder *encoder, uint32_t node, struct call_counts counts)
{
	const struct context *context = collect_stack(encoder, node);
	int64_t *values = &encoder->values.items[encoder->columns.items[context->event->id]];
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	struct labels labels = { .count = 0 };

	add_label(encoder, &labels, "thread", context->thread->name);
	add_label(encoder, &labels, "process", context->thread->process_name);
	add_id_label(encoder, &labels, "pid", context->thread->pid);
	add_id_label(encoder, &labels, "tid", context->thread->tid);
	if (profile_info(encoder->pprof->profile)->off_cpu)
		add_label(encoder, &labels, "state", cpu_state_name(context->state));
	if (context->waker)
		add_label(encoder, &labels, "waker", context->waker->name);
	values[0] = (int64_t)counts.samples;
	values[1] = (int64_t)counts.weight;
	sample.n_location_id = encoder->stack.count;
	sample.location_id = encoder->stack.items;
	sample.n_value = encoder->values.count;
	sample.value = encoder->values.items;
	sample.n_label = labels.count;
	sample.label = labels.pointers;
	EMIT_ITEM(encoder, sample, &sample);
	values[0] = values[1] = 0;
}

static Pprof__ValueType value_type(struct encoder *encoder, const char *name, bool in_nanoseconds)
{
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	type.type = string_of(encoder, name);
	type.unit = string_of(encoder, in_nanoseconds ? "nanoseconds" : "count");
	return type;
}

/* A lone clock is "cpu" or "wall", the names that servers of continuous profiles look for. */
static const char *type_name(const struct profile_info *info, const struct profile_event *event,
			     bool alone)
{
	if (!alone || !event->in_nanoseconds)
		return event->name;
	if (event->role == EVENT_OFF_CPU)
		return "off-cpu";
	return info->off_cpu_mode == OFF_CPU_MIXED ? "wall" : "cpu";
}

static void emit_header(struct encoder *encoder, const struct profile_event *event,
			Pprof__ValueType *type)
{
	const struct pprof *pprof = encoder->pprof;
	const struct profile_info *info = profile_info(pprof->profile);
	struct call_counts total = pprof->event_totals.items[event->id];
	Pprof__Profile header = PPROF__PROFILE__INIT;

	header.period_type = type;
	header.default_sample_type = type->type;
	if (total.samples) {
		header.period = (int64_t)(total.weight / total.samples);
		header.duration_nanos = (int64_t)(pprof->last_time - pprof->first_time);
		if (info->has_wall_clock)
			header.time_nanos =
				(int64_t)(pprof->first_time + (uint64_t)info->wall_offset);
	}
	emit(encoder, &header);
	if (*info->command)
		EMIT_ITEM(encoder, comment, string_of(encoder, info->command));
}

/* Each event that has samples gets two values: their number and the sum of their periods. */
static void emit_types(struct encoder *encoder)
{
	const struct pprof *pprof = encoder->pprof;
	size_t used = 0;

	VEC_FOR_EACH (total, &pprof->event_totals)
		used += total->samples != 0;
	vec_resize(&encoder->columns, pprof->event_totals.count);
	for (uint32_t id = 0; id < pprof->event_totals.count; id++) {
		const struct profile_event *event = profile_event(pprof->profile, id);

		if (!pprof->event_totals.items[id].samples && (used || id))
			continue;

		AUTO_FREE char *count_name = xasprintf("%s_samples", event->name);
		const char *name = type_name(profile_info(pprof->profile), event, used <= 1);
		Pprof__ValueType count =
			value_type(encoder, used > 1 ? count_name : "samples", false);
		Pprof__ValueType weight = value_type(encoder, name, event->in_nanoseconds);

		EMIT_ITEM(encoder, sample_type, &count);
		EMIT_ITEM(encoder, sample_type, &weight);
		if (!encoder->values.count)
			emit_header(encoder, event, &weight);
		encoder->columns.items[id] = (uint32_t)encoder->values.count;
		vec_resize(&encoder->values, encoder->values.count + 2);
	}
}

static void emit_mapping(struct encoder *encoder, size_t index)
{
	const struct profile_mapping *source = encoder->mapping_list.items[index];
	char hex[BUILD_ID_TEXT_SIZE];
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	mapping.id = index + 1;
	mapping.memory_start = source->start;
	mapping.memory_limit = source->end;
	mapping.file_offset = source->file_offset;
	mapping.filename = string_of(encoder, source->file->path);
	mapping.build_id = string_of(encoder, build_id_format(&source->file->build_id, hex));
	/* Else pprof names the addresses again, from whatever file has that path on its host. */
	mapping.has_functions = mapping.has_filenames = true;
	mapping.has_line_numbers = mapping.has_inline_frames = true;
	EMIT_ITEM(encoder, mapping, &mapping);
}

static bool is_program(const struct profile_mapping *mapping)
{
	const char *path = mapping->file->path;

	return *path == '/' && !strstr(path, ".so") && !strstr(path, ".ko");
}

/* pprof titles its reports with the first mapping. */
static void emit_mappings(struct encoder *encoder)
{
	size_t count = encoder->mapping_list.count, program = 0;

	while (program < count && !is_program(encoder->mapping_list.items[program]))
		program++;
	for (size_t i = 0; i < count; i++)
		emit_mapping(encoder, (program + i) % count);
}

static void encoder_deinit(struct encoder *encoder)
{
	deflateEnd(&encoder->zlib);
	bytes_deinit(&encoder->plain);
	names_deinit(&encoder->strings);
	trie_deinit(&encoder->locations);
	map_deinit(&encoder->written_locations);
	trie_deinit(&encoder->functions);
	map_deinit(&encoder->mappings);
	vec_deinit(&encoder->mapping_list);
	vec_deinit(&encoder->columns);
	vec_deinit(&encoder->values);
	vec_deinit(&encoder->stack);
	vec_deinit(&encoder->frames);
}

void pprof_encode(const struct pprof *pprof, struct bytes *out)
{
	AUTO(encoder_deinit) struct encoder encoder = { .pprof = pprof, .out = out };

	/* With these arguments it fails only for lack of memory. */
	if (deflateInit2(&encoder.zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		abort();
	string_of(&encoder, "");
	emit_types(&encoder);
	for (uint32_t node = 1; node <= call_tree_size(&pprof->tree); node++)
		if (call_tree_node(&pprof->tree, node)->self.samples)
			emit_sample(&encoder, node, call_tree_node(&pprof->tree, node)->self);
	emit_mappings(&encoder);
	compress_plain(&encoder, Z_FINISH);
}

#include "client/live/stack_tally.h"

#include <errno.h>

#include "client/events/builtin.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/wire/framing.h"

/* A renewal costs the reading of the files in use, so it waits until many more have come. */
#define DSOS_PER_SYMBOLIZER 1024
#define STRETCH_NODES_MAX (4 * MIB)

enum { TYPE_OF_HARDWARE, TYPE_OF_SOFTWARE };
enum { PLACE_IN_FILE, PLACE_WITH_NAME };

/* An address that does not depend on the process, or else a name that came with the stream. */
struct place {
	struct dso *dso;
	struct mapping extent;
	uint64_t address;
	const char *name;
	const char *path;
};

struct count {
	uint64_t samples;
	uint64_t weight;
};

struct stretch {
	struct names names;
	struct trie place_keys;
	VEC(struct place) places; /* By key number less 1. */
	struct trie stacks; /* Values are indexes into `places`. */
	struct trie count_keys; /* A stack, a process name and a cgroup. */
	VEC(struct count) counts; /* By key number less 1. */
	u32_vec stack_of_node; /* By the segment's node number; 0 if not yet known. */
};

struct stack_tally {
	const struct symbol_options *symbols;
	struct tally_files files;
	struct symbolizer *symbolizer;
	struct map wanted; /* By dso id. */
	struct segment_reader reader;
	struct stretch stretch;
	u32_vec path;
	uint64_t lost;
};

static bool is_clock(const Perfd__Event *event)
{
	return event->type == TYPE_OF_SOFTWARE &&
	       (event->config == SOFTWARE_CPU_CLOCK || event->config == SOFTWARE_TASK_CLOCK);
}

/* At a frequency, the kernel spaces the samples of cycles evenly over time on the CPU. */
bool event_measures_cpu_time(const Perfd__Event *event)
{
	bool is_cycles = event->type == TYPE_OF_HARDWARE && !(uint32_t)event->config;

	return is_clock(event) || (is_cycles && event->frequency);
}

struct stack_tally *stack_tally_new(const struct symbol_options *symbols,
				    const struct tally_files *files, struct error *err)
{
	struct symbolizer *symbolizer = symbolizer_new(symbols, err);
	struct stack_tally tally = { symbols, *files, symbolizer };

	return symbolizer ? xmemdup(&tally, sizeof tally) : NULL;
}

static void stretch_clear(struct stretch *stretch)
{
	names_deinit(&stretch->names);
	trie_deinit(&stretch->place_keys);
	vec_deinit(&stretch->places);
	trie_deinit(&stretch->stacks);
	trie_deinit(&stretch->count_keys);
	vec_deinit(&stretch->counts);
	vec_deinit(&stretch->stack_of_node);
	*stretch = (struct stretch){ 0 };
}

void stack_tally_reset(struct stack_tally *tally)
{
	stretch_clear(&tally->stretch);
	segment_reader_deinit(&tally->reader);
	tally->reader = (struct segment_reader){ 0 };
	tally->lost = 0;
}

void stack_tally_free(struct stack_tally *tally)
{
	if (!tally)
		return;
	stack_tally_reset(tally);
	symbolizer_free(tally->symbolizer);
	map_deinit(&tally->wanted);
	vec_deinit(&tally->path);
	free(tally);
}

static bool is_kernel_code(const struct dso *dso)
{
	return dso_kind(dso) == DSO_KERNEL || dso_kind(dso) == DSO_KERNEL_MODULE;
}

static bool open_file(struct stack_tally *tally, struct segment_file *file, struct error *err)
{
	const Perfd__SegmentHead *head = tally->reader.head;
	struct dso *dso = symbolizer_stream_dso(tally->symbolizer, head, file->stated);
	bool in_kernel = is_kernel_code(dso);
	struct dso *wanted = in_kernel ? symbolizer_stream_kernel(tally->symbolizer, head) : dso;

	if (tally->files.want && (in_kernel || dso_kind(dso) == DSO_ELF) &&
	    !map_get(&tally->wanted, dso_id(wanted))) {
		if (!tally->files.want(tally->files.context, wanted,
				       in_kernel ? NULL : file->stated, err))
			return false;
		map_put(&tally->wanted, dso_id(wanted), wanted);
	}
	file->extra = dso;
	return true;
}

static uint32_t add_place(struct stretch *stretch, uint32_t key, struct place place)
{
	if (key > stretch->places.count)
		vec_push(&stretch->places, place);
	return key - 1;
}

static uint32_t add_named_place(struct stretch *stretch, const char *name, const char *path)
{
	uint32_t of_name = names_add(&stretch->names, name);
	uint32_t of_path = names_add(&stretch->names, path);

	return add_place(stretch, trie_add(&stretch->place_keys, PLACE_WITH_NAME, of_path, of_name),
			 (struct place){ .name = names_text(&stretch->names, of_name),
					 .path = names_text(&stretch->names, of_path) });
}

static uint32_t add_file_place(struct stretch *stretch, const struct segment_mapping *mapping,
			       uint64_t address)
{
	struct place place = { mapping->file->extra, { .end = UINT64_MAX }, address };

	if (dso_kind(place.dso) == DSO_KERNEL_MODULE)
		place.extent =
			(struct mapping){ mapping->start, mapping->end, mapping->file_offset };
	else if (dso_kind(place.dso) != DSO_KERNEL)
		place.address = address - mapping->start + mapping->file_offset;
	return add_place(
		stretch,
		trie_add(&stretch->place_keys, PLACE_IN_FILE, dso_id(place.dso), place.address),
		place);
}

static bool find_place(struct stack_tally *tally, const struct segment_node *node, uint32_t *place,
		       struct error *err)
{
	struct segment_mapping *mapping = node ? node->mapping : NULL;

	if (!mapping)
		*place = add_named_place(&tally->stretch, "[unknown]", "");
	else if (mapping->symbol)
		*place = add_named_place(&tally->stretch, mapping->symbol, "[JIT]");
	else if (mapping->file->extra || open_file(tally, mapping->file, err))
		*place = add_file_place(&tally->stretch, mapping, node->address);
	else
		return false;
	return true;
}

/* Returns 0 on failure. A sample without a frame gets one that is unknown. */
static uint32_t find_stack(struct stack_tally *tally, uint32_t node, struct error *err)
{
	struct stretch *stretch = &tally->stretch;
	uint32_t stack = 0, place;

	vec_resize(&stretch->stack_of_node, tally->reader.nodes.count + 1);
	tally->path.count = 0;
	if (!node)
		vec_push(&tally->path, 0);
	while (node && !(stack = stretch->stack_of_node.items[node])) {
		vec_push(&tally->path, node);
		node = segment_node(&tally->reader, node)->caller;
	}
	while (tally->path.count) {
		node = tally->path.items[--tally->path.count];
		if (!find_place(tally, segment_node(&tally->reader, node), &place, err))
			return 0;
		stack = trie_add(&stretch->stacks, stack, 0, place);
		stretch->stack_of_node.items[node] = stack;
	}
	return stack;
}

static bool add_row(void *context, const struct segment_row *row, struct error *err)
{
	struct stack_tally *tally = context;
	struct stretch *stretch = &tally->stretch;

	if (row->kind != PERFD__ROW_KIND__ROW_KIND_SAMPLE || row->event)
		return true;
	if (stretch->stacks.nodes.count + stretch->counts.count > STRETCH_NODES_MAX)
		return error_code(err, E2BIG, "too many distinct stacks; ask for a shorter time");

	const Perfd__Event *event = tally->reader.head->events[0];
	uint32_t stack = find_stack(tally, row->leaf, err);

	if (!stack)
		return false;

	uint32_t process = names_add(&stretch->names, row->thread->process_name);
	uint32_t cgroup = names_add(&stretch->names, row->thread->cgroup);
	uint32_t key = trie_add(&stretch->count_keys, stack, process, cgroup);

	vec_resize(&stretch->counts, trie_count(&stretch->count_keys));
	stretch->counts.items[key - 1].samples++;
	stretch->counts.items[key - 1].weight +=
		event_measures_cpu_time(event) && !is_clock(event) ?
			NS_PER_SECOND / event->frequency :
			row->period;
	return true;
}

static void note_losses(struct stack_tally *tally, const Perfd__Losses *losses)
{
	if (losses)
		tally->lost = losses->ring_full + losses->slow_client + losses->kernel_dropped +
			      losses->malformed;
}

bool stack_tally_head(struct stack_tally *tally, const Perfd__SegmentHead *head, struct error *err)
{
	tally->stretch.stack_of_node.count = 0;
	note_losses(tally, head->losses);
	return segment_reader_begin(&tally->reader, head, err);
}

bool stack_tally_batch(struct stack_tally *tally, const Perfd__Batch *batch, struct error *err)
{
	note_losses(tally, batch->losses);
	return segment_reader_read(&tally->reader, batch, add_row, tally, err);
}

uint64_t stack_tally_lost(const struct stack_tally *tally)
{
	return tally->lost;
}

static const struct symbol *find_symbol(const struct stack_tally *tally, const struct place *place)
{
	struct dso *dso = place->dso;
	const struct dso *source =
		dso_kind(dso) == DSO_KERNEL_MODULE ?
			symbolizer_stream_kernel(tally->symbolizer, tally->reader.head) :
			dso;

	if (tally->files.is_ready && !tally->files.is_ready(tally->files.context, source))
		return NULL;
	return dso_find_symbol(dso, dso_vaddr(dso, &place->extent, place->address));
}

static uint32_t add_function(const struct stack_tally *tally, const struct place *place,
			     struct trie *keys, struct named_stacks *out)
{
	const struct symbol *symbol = place->dso ? find_symbol(tally, place) : NULL;
	const char *path = place->dso ? dso_path(place->dso) : place->path;
	const char *file = *text_basename(path) ? text_basename(path) : "anon";
	AUTO_FREE char *unnamed = xasprintf(*file == '[' ? "%s" : "[%s]", file);
	uint32_t of_path = names_add(&out->names, path);
	uint32_t of_name = names_add(&out->names, symbol      ? symbol_name(symbol) :
						  place->name ? place->name :
								unnamed);
	uint32_t key = trie_add(keys, 0, of_path, of_name);

	if (key > out->functions.count)
		vec_push(&out->functions,
			 (struct named_function){ names_text(&out->names, of_name),
						  names_text(&out->names, of_path),
						  place->dso && is_kernel_code(place->dso) });
	return key - 1;
}

/* Gives the named stack of each of the stretch's, by number. */
static void name_stacks(const struct stack_tally *tally, struct named_stacks *out, u32_vec *named)
{
	const struct stretch *stretch = &tally->stretch;
	AUTO(trie_deinit) struct trie keys = { 0 };
	AUTO_FREE uint32_t *functions = xcalloc(stretch->places.count + 1, sizeof *functions);

	for (size_t i = 0; i < stretch->places.count; i++)
		functions[i] = add_function(tally, &stretch->places.items[i], &keys, out);
	vec_push(named, 0);
	VEC_FOR_EACH (node, &stretch->stacks.nodes)
		vec_push(named, trie_add(&out->stacks, named->items[node->parent], 0,
					 functions[node->value]));
}

static void add_entries(const struct stretch *stretch, const u32_vec *named,
			struct named_stacks *out)
{
	AUTO(trie_deinit) struct trie keys = { 0 };

	for (uint32_t i = 0; i < stretch->counts.count; i++) {
		const struct trie_node *key = trie_node(&stretch->count_keys, i + 1);
		const char *process = names_text(&stretch->names, key->tag);
		const char *cgroup = names_text(&stretch->names, (uint32_t)key->value);
		struct count count = stretch->counts.items[i];
		uint32_t stack = named->items[key->parent];
		uint32_t number = trie_add(&keys, stack, key->tag, key->value);

		if (number > out->entries.count)
			vec_push(&out->entries,
				 (struct named_entry){ stack, names_intern(&out->names, process),
						       names_intern(&out->names, cgroup) });
		out->entries.items[number - 1].samples += count.samples;
		out->entries.items[number - 1].weight += count.weight;
		out->samples += count.samples;
		out->weight += count.weight;
	}
}

void stack_tally_take(struct stack_tally *tally, struct named_stacks *out)
{
	const Perfd__SegmentHead *head = tally->reader.head;
	u32_vec named = { 0 };

	if (head && head->n_events) {
		out->event = names_intern(&out->names, head->events[0]->name);
		out->host = names_intern(&out->names, head->hostname);
		out->is_cpu_time = event_measures_cpu_time(head->events[0]);
		name_stacks(tally, out, &named);
		add_entries(&tally->stretch, &named, out);
	}
	vec_deinit(&named);
	stretch_clear(&tally->stretch);
}

struct symbolizer *stack_tally_symbolizer(const struct stack_tally *tally)
{
	return tally->symbolizer;
}

void stack_tally_trim(struct stack_tally *tally)
{
	struct symbolizer *fresh;
	struct error err;

	if (symbolizer_dso_count(tally->symbolizer) < DSOS_PER_SYMBOLIZER ||
	    !(fresh = symbolizer_new(tally->symbols, &err)))
		return;
	symbolizer_free(tally->symbolizer);
	tally->symbolizer = fresh;
	map_deinit(&tally->wanted);
	MAP_FOR_EACH (slot, &tally->reader.files)
		((struct segment_file *)slot->value)->extra = NULL;
}

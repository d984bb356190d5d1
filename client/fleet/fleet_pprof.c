#include "client/fleet/fleet_pprof.h"

#define ZLIB_CONST
#include <zlib.h>

#include "client/fleet/series.h"
#include "common/base/text.h"
#include "proto/pprof.pb-c.h"

/* One sample with this many frames of such names is still below a server's limit. */
#define DEPTH_MAX 1000
#define NAME_LENGTH_MAX 1024
#define GZIP_WINDOW_BITS (15 + 16)

/* Protobuf joins the repeated fields of messages that follow one another, so items go one by one.
 */
#define ADD_ITEM(encoder, field, item)                         \
	do {                                                   \
		Pprof__Profile one_ = PPROF__PROFILE__INIT;    \
		__typeof__(*one_.field) items_[] = { (item) }; \
                                                               \
		one_.n_##field = 1;                            \
		one_.field = items_;                           \
		add_message(encoder, &one_);                   \
	} while (0)

struct encoder {
	const struct profile_part *part;
	struct bytes plain;
	struct names strings;
	struct map locations; /* Ids, by index of the function. */
	struct map mappings; /* Ids, by the path's string. */
};

static void add_message(struct encoder *encoder, const Pprof__Profile *message)
{
	size_t size = pprof__profile__get_packed_size(message);

	pprof__profile__pack(message, bytes_extend(&encoder->plain, size));
}

static int64_t add_string(struct encoder *encoder, const char *text)
{
	AUTO_FREE char *cut = xstrndup(text, NAME_LENGTH_MAX);
	AUTO(bytes_deinit) struct bytes printable = { 0 };
	size_t known = encoder->strings.texts.count;
	uint32_t number = names_add(&encoder->strings, cut);

	if (number == known) {
		text_add_printable(&printable, cut);
		ADD_ITEM(encoder, string_table, bytes_string(&printable));
	}
	return number;
}

static uint64_t add_mapping(struct encoder *encoder, const char *path)
{
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	mapping.filename = add_string(encoder, path);
	mapping.id = map_get_number(&encoder->mappings, (uint64_t)mapping.filename);
	if (mapping.id)
		return mapping.id;
	mapping.id = encoder->mappings.count + 1;
	/* Else readers name the code again, from whatever file has that path on their host. */
	mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers = true;
	map_put_number(&encoder->mappings, (uint64_t)mapping.filename, (uint32_t)mapping.id);
	ADD_ITEM(encoder, mapping, &mapping);
	return mapping.id;
}

static uint64_t add_location(struct encoder *encoder, uint32_t index)
{
	const struct named_function *named = &encoder->part->stacks->functions.items[index];
	uint32_t id = map_get_number(&encoder->locations, index);
	Pprof__Function function = PPROF__FUNCTION__INIT;
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line line = PPROF__LINE__INIT, *lines[] = { &line };

	if (id)
		return id;
	id = (uint32_t)encoder->locations.count + 1;
	map_put_number(&encoder->locations, index, id);
	location.id = function.id = line.function_id = id;
	function.name = add_string(encoder, named->name);
	location.mapping_id = add_mapping(encoder, named->path);
	location.n_line = 1;
	location.line = lines;
	ADD_ITEM(encoder, function, &function);
	ADD_ITEM(encoder, location, &location);
	return id;
}

static void add_label(struct encoder *encoder, Pprof__Sample *sample, const char *key,
		      const char *text)
{
	AUTO_FREE char *value = label_value_of(text);
	Pprof__Label *label = sample->label[sample->n_label];

	if (!*value)
		return;
	sample->n_label++;
	pprof__label__init(label);
	label->key = add_string(encoder, key);
	label->str = add_string(encoder, value);
}

static void add_sample(struct encoder *encoder, const struct named_entry *entry)
{
	const struct named_stacks *stacks = encoder->part->stacks;
	const char *id = cgroup_container_id(entry->cgroup);
	AUTO_FREE char *container = xstrndup(id ? id : "", CONTAINER_ID_LENGTH);
	int64_t values[] = { (int64_t)entry->samples, (int64_t)entry->weight };
	Pprof__Label labels[3], *pointers[] = { &labels[0], &labels[1], &labels[2] };
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	uint64_t locations[DEPTH_MAX];

	for (uint32_t node = entry->stack; node && sample.n_location_id < DEPTH_MAX;
	     node = named_stacks_caller(stacks, node))
		locations[sample.n_location_id++] =
			add_location(encoder, named_stacks_function(stacks, node));
	sample.location_id = locations;
	sample.n_value = encoder->part->with_counts ? 2 : 1;
	sample.value = encoder->part->with_counts ? values : values + 1;
	sample.label = pointers;
	add_label(encoder, &sample, "process", entry->process);
	add_label(encoder, &sample, "cgroup", entry->cgroup);
	add_label(encoder, &sample, "container", container);
	ADD_ITEM(encoder, sample, &sample);
}

static Pprof__ValueType add_type(struct encoder *encoder, const char *name, const char *unit)
{
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	type.type = add_string(encoder, name);
	type.unit = add_string(encoder, unit);
	ADD_ITEM(encoder, sample_type, &type);
	return type;
}

static void add_header(struct encoder *encoder)
{
	const struct profile_part *part = encoder->part;
	const struct named_stacks *stacks = part->stacks;
	Pprof__Profile header = PPROF__PROFILE__INIT;
	Pprof__ValueType type;

	add_string(encoder, "");
	if (part->with_counts)
		add_type(encoder, "samples", "count");
	if (stacks->unit == WEIGHT_COUNT)
		type = add_type(encoder, stacks->event, "count");
	else
		type = add_type(encoder, stacks->unit == WEIGHT_WALL_TIME ? "wall" : "cpu",
				"nanoseconds");
	header.period_type = &type;
	header.period = (int64_t)MAX(stacks->weight / MAX(stacks->samples, 1), 1);
	header.time_nanos = (int64_t)part->time.since_ns;
	header.duration_nanos = (int64_t)(part->time.until_ns - part->time.since_ns);
	add_message(encoder, &header);
}

static void add_gzipped(struct bytes *out, const struct bytes *plain)
{
	z_stream zlib = { .next_in = plain->data, .avail_in = (uInt)plain->size };

	/* With these arguments it fails only for lack of memory. */
	if (deflateInit2(&zlib, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, 8, 0) != Z_OK)
		abort();
	zlib.avail_out = (uInt)deflateBound(&zlib, plain->size);
	zlib.next_out = bytes_extend(out, zlib.avail_out);
	deflate(&zlib, Z_FINISH);
	out->size -= zlib.avail_out;
	deflateEnd(&zlib);
}

size_t fleet_pprof_encode(const struct profile_part *part, struct bytes *out)
{
	struct encoder encoder = { part };
	size_t size;

	add_header(&encoder);
	for (size_t i = 0; i < part->count; i++)
		add_sample(&encoder, &part->stacks->entries.items[part->first + i]);
	add_gzipped(out, &encoder.plain);
	size = encoder.plain.size;
	bytes_deinit(&encoder.plain);
	names_deinit(&encoder.strings);
	map_deinit(&encoder.locations);
	map_deinit(&encoder.mappings);
	return size;
}

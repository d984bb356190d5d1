/*
 * simpleperf's Python parses cmdline, arch and meta_info with no check of size or byte order. So
 * those three are made anew from what the reader understood, whatever the format of the file.
 */
#include "client/lib/report/metadata.h"

#include "client/perfdata/features.h"
#include "client/perfdata/format.h"
#include "client/perfdata/reader.h"
#include "client/profile/proto_codes.h"
#include "client/profile/source.h"
#include "common/base/text.h"

static void add_name(struct bytes *out, const char *name)
{
	bytes_add(out, name, strlen(name) + 1);
}

static void add_pair(struct bytes *out, const char *key, const char *value)
{
	if (!value)
		return;
	add_name(out, key);
	add_name(out, value);
}

static void add_proto_meta(const struct profile *profile, struct bytes *out)
{
	for (size_t i = 0; i < PROTO_META_COUNT; i++)
		add_pair(out, proto_meta_keys[i], profile_meta(profile, proto_meta_keys[i]));
	add_pair(out, "trace_offcpu", profile_meta(profile, "trace_offcpu"));
}

static bool add_stored(const struct perfdata_reader *reader, const char *name, struct bytes *out)
{
	for (unsigned number = 0; number < PERFDATA_FEATURE_COUNT; number++) {
		const char *known = feature_name(number);

		if (known && text_equal(known, name))
			return perfdata_reader_feature(reader, number, out);
	}
	return false;
}

static void add_functions(struct profile *profile, struct bytes *out)
{
	const struct symbolizer *symbolizer = profile_source_context(profile)->symbolizer;

	/* These have the names that no symbol table does, such as those from a ProGuard mapping. */
	for (uint32_t id = 0; id < profile_function_count(profile); id++)
		add_name(out, profile_function(profile, id)->name);
	for (uint32_t id = 0; id < symbolizer_dso_count(symbolizer); id++) {
		struct dso *dso = symbolizer_dso_at(symbolizer, id);

		for (size_t i = 0, count = dso_symbol_count(dso); i < count; i++)
			add_name(out, symbol_name(dso_symbol_at(dso, i)));
	}
}

bool metadata_feature(struct profile *profile, const char *name, struct bytes *out)
{
	const struct perfdata_reader *reader = profile_reader(profile);

	if (text_equal(name, "perfd_functions")) {
		add_functions(profile, out);
		return true;
	}
	if (!reader) {
		if (text_equal(name, "meta_info"))
			add_proto_meta(profile, out);
		return out->size;
	}

	const struct perfdata_info *info = perfdata_reader_info(reader);

	if (text_equal(name, "arch"))
		return feature_encode(info, FEATURE_ARCH, out);
	if (text_equal(name, "cmdline"))
		return feature_encode(info, FEATURE_COMMAND_LINE, out);
	if (!text_equal(name, "meta_info"))
		return add_stored(reader, name, out);
	VEC_FOR_EACH (pair, &info->meta)
		add_pair(out, pair->key, pair->value);
	return out->size;
}

static const struct build_id *find_build_id(const struct profile *profile, const char *path)
{
	const struct perfdata_reader *reader = profile_reader(profile);
	const struct perfdata_file *listed =
		reader ? perfdata_find_file(perfdata_reader_info(reader), path) : NULL;

	if (listed && listed->build_id.size)
		return &listed->build_id;
	/* Linux perf may put build ids in its mapping records alone. */
	for (uint32_t id = 0; id < profile_file_count(profile); id++) {
		const struct profile_file *file = profile_file(profile, id);

		if (file->build_id.size && text_equal(file->path, path))
			return &file->build_id;
	}
	return NULL;
}

void metadata_build_id(const struct profile *profile, const char *path, struct bytes *out)
{
	const struct build_id *id = find_build_id(profile, path);

	if (!id)
		return;

	struct build_id stored = build_id_stored(id);
	char hex[BUILD_ID_TEXT_SIZE];

	bytes_printf(out, "0x%s", build_id_format(&stored, hex));
}

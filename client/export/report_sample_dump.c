#include <inttypes.h>

#include "client/export/report_sample.h"
#include "client/export/report_sample_format.h"
#include "client/profile/proto_codes.h"
#include "client/profile/proto_file.h"
#include "common/base/text.h"

struct dump {
	struct proto_file file;
	struct bytes *out;
	uint64_t samples;
	struct map symbols_needed; /* By file id: 2 more than the highest symbol id in a sample. */
	VEC(size_t) symbols_listed;
};

static void dump_deinit(struct dump *dump)
{
	proto_file_deinit(&dump->file);
	map_deinit(&dump->symbols_needed);
	vec_deinit(&dump->symbols_listed);
}

static bool dump_entry(struct dump *dump, const ReportSample__Sample__CallChainEntry *entry,
		       struct error *err)
{
	bytes_printf(dump->out,
		     "    vaddr_in_file: %" PRIx64 "\n    file_id: %" PRIu32
		     "\n    symbol_id: %" PRId32 "\n",
		     entry->vaddr_in_file, entry->file_id, entry->symbol_id);
	if (entry->has_execution_type)
		field_text(dump->out, "    execution_type",
			   proto_execution_type_name(entry->execution_type));
	if (entry->symbol_id < -1)
		return error_set(err, "a sample has the symbol id %" PRId32, entry->symbol_id);

	uint32_t needed = (uint32_t)entry->symbol_id + 2;

	if (needed > map_get_number(&dump->symbols_needed, entry->file_id))
		map_put_number(&dump->symbols_needed, entry->file_id, needed);
	return true;
}

static bool dump_sample(struct dump *dump, const ReportSample__Sample *sample, struct error *err)
{
	const ReportSample__Sample__UnwindingResult *result = sample->unwinding_result;
	struct bytes *out = dump->out;

	bytes_printf(out, "sample %" PRIu64 ":\n", ++dump->samples);
	field_number(out, "  event_type_id", sample->event_type_id);
	field_number(out, "  time", sample->time);
	field_number(out, "  event_count", sample->event_count);
	bytes_printf(out, "  thread_id: %" PRId32 "\n  callchain:\n", sample->thread_id);
	for (size_t i = 0; i < sample->n_callchain; i++)
		if (!dump_entry(dump, sample->callchain[i], err))
			return false;
	if (result) {
		bytes_text(out, "  unwinding_result:\n");
		field_number(out, "    raw_error_code", result->raw_error_code);
		bytes_printf(out, "    error_addr: 0x%" PRIx64 "\n", result->error_addr);
		field_text(out, "    error_code", proto_error_code_name(result->error_code));
	}
	return true;
}

static bool dump_file(struct dump *dump, const ReportSample__File *file, struct error *err)
{
	bytes_text(dump->out, "file:\n");
	field_number(dump->out, "  id", file->id);
	field_text(dump->out, "  path", file->path ? file->path : "");
	for (size_t i = 0; i < file->n_symbol; i++)
		field_text(dump->out, "  symbol", file->symbol[i]);
	for (size_t i = 0; i < file->n_mangled_symbol; i++)
		field_text(dump->out, "  mangled_symbol", file->mangled_symbol[i]);
	if (file->id != dump->symbols_listed.count)
		return error_set(err, "file %" PRIu32 " stands where file %zu should", file->id,
				 dump->symbols_listed.count);
	vec_push(&dump->symbols_listed, file->n_symbol);
	return true;
}

static void dump_thread(struct bytes *out, const ReportSample__Thread *thread)
{
	bytes_text(out, "thread:\n");
	field_number(out, "  thread_id", thread->thread_id);
	field_number(out, "  process_id", thread->process_id);
	field_text(out, "  thread_name", thread->thread_name ? thread->thread_name : "");
}

static void dump_meta(struct bytes *out, ReportSample__MetaInfo *meta)
{
	bytes_text(out, "meta_info:\n");
	for (size_t i = 0; i < meta->n_event_type; i++)
		field_text(out, "  event_type", meta->event_type[i]);
	for (size_t i = 0; i < PROTO_META_COUNT; i++)
		if (*proto_meta_field(meta, i)) {
			bytes_text(out, "  ");
			field_text(out, proto_meta_keys[i], *proto_meta_field(meta, i));
		}
	if (meta->has_trace_offcpu)
		field_text(out, "  trace_offcpu", meta->trace_offcpu ? "true" : "false");
}

static bool dump_record(struct dump *dump, const ReportSample__Record *record, struct error *err)
{
	switch (record->record_data_case) {
	case REPORT_SAMPLE__RECORD__RECORD_DATA_SAMPLE:
		return dump_sample(dump, record->sample, err);
	case REPORT_SAMPLE__RECORD__RECORD_DATA_FILE:
		return dump_file(dump, record->file, err);
	case REPORT_SAMPLE__RECORD__RECORD_DATA_LOST:
		field_losses(dump->out, record->lost->sample_count, record->lost->lost_count);
		return true;
	case REPORT_SAMPLE__RECORD__RECORD_DATA_THREAD:
		dump_thread(dump->out, record->thread);
		return true;
	case REPORT_SAMPLE__RECORD__RECORD_DATA_META_INFO:
		dump_meta(dump->out, record->meta_info);
		return true;
	case REPORT_SAMPLE__RECORD__RECORD_DATA_CONTEXT_SWITCH:
		field_switch(dump->out, record->context_switch->switch_on,
			     record->context_switch->time, record->context_switch->thread_id);
		return true;
	default:
		return error_set(err, "a record is of an unknown kind");
	}
}

static bool check_references(const struct dump *dump, struct error *err)
{
	MAP_FOR_EACH (slot, &dump->symbols_needed) {
		uint32_t needed = map_get_number(&dump->symbols_needed, slot->key) - 1;

		if (slot->key >= dump->symbols_listed.count)
			return error_set(err,
					 "a sample is in file %" PRIu64 ", which is not listed",
					 slot->key);
		if (needed > dump->symbols_listed.items[slot->key])
			return error_set(err,
					 "a sample is in symbol %" PRIu32 " of file %" PRIu64
					 ", which is not listed",
					 needed - 1, slot->key);
	}
	return true;
}

bool report_sample_dump(const char *path, struct output *output, struct error *err)
{
	const ReportSample__Record *record;
	struct input_file input;
	enum proto_read result;

	if (!input_file_open(&input, path, err))
		return false;

	AUTO(dump_deinit) struct dump dump = { .out = &output->buffer };

	if (!proto_file_init(&dump.file, &input, err))
		return false;
	bytes_printf(dump.out, "magic: %s\nversion: %d\n", PROTO_FILE_MAGIC, PROTO_FILE_VERSION);
	while ((result = proto_file_next(&dump.file, &record, err)) == PROTO_RECORD) {
		if (!dump_record(&dump, record, err))
			return error_prefix(err, "%s", dump.file.input.name);
		if (!output_drain(output))
			return true;
	}
	return result == PROTO_END &&
	       (check_references(&dump, err) || error_prefix(err, "%s", dump.file.input.name));
}

/*
 * A sample is put together from parts that were packed apart, which protobuf allows: a message is
 * any run of its fields. So a frame is packed once, however many samples have it.
 */
#include "client/export/report_sample_format.h"
#include "client/profile/proto_codes.h"
#include "client/profile/proto_file.h"

#define KEY_OF_SAMPLE 0x0a

struct proto_names_file {
	const char *path;
	VEC(char *) symbols;
	VEC(char *) mangled_symbols;
};

void proto_names_deinit(struct proto_names *names)
{
	map_deinit(&names->file_numbers);
	map_deinit(&names->symbol_numbers);
	VEC_FOR_EACH (file, &names->files) {
		vec_deinit(&file->symbols);
		vec_deinit(&file->mangled_symbols);
	}
	vec_deinit(&names->files);
	trie_deinit(&names->thread_keys);
	vec_deinit(&names->threads);
}

#define SET(message, field, value) ((message).has_##field = true, (message).field = (value))

static void add_message(struct bytes *out, const ProtobufCMessage *message)
{
	protobuf_c_message_pack(message,
				bytes_extend(out, protobuf_c_message_get_packed_size(message)));
}

#define ADD_RECORD(out, KIND, member, message)                                        \
	do {                                                                          \
		ReportSample__Record record_ = REPORT_SAMPLE__RECORD__INIT;           \
                                                                                      \
		record_.record_data_case = REPORT_SAMPLE__RECORD__RECORD_DATA_##KIND; \
		record_.member = (message);                                           \
		add_record(out, &record_);                                            \
	} while (0)

static void add_record(struct bytes *out, const ReportSample__Record *record)
{
	bytes_u32(out, (uint32_t)report_sample__record__get_packed_size(record));
	add_message(out, &record->base);
}

static void write_begin(const struct profile *profile, struct bytes *out)
{
	ReportSample__MetaInfo meta = REPORT_SAMPLE__META_INFO__INIT;
	AUTO_FREE char **events = xcalloc(profile_event_count(profile), sizeof *events);

	for (uint32_t id = 0; id < profile_event_count(profile); id++)
		events[meta.n_event_type++] = (char *)profile_event(profile, id)->name;
	meta.event_type = events;
	for (size_t i = 0; i < PROTO_META_COUNT; i++) {
		const char *value = profile_meta(profile, proto_meta_keys[i]);

		if (value && *value)
			*proto_meta_field(&meta, i) = (char *)value;
	}
	SET(meta, trace_offcpu, profile_info(profile)->off_cpu);
	bytes_text(out, PROTO_FILE_MAGIC);
	bytes_u16(out, PROTO_FILE_VERSION);
	ADD_RECORD(out, META_INFO, meta_info, &meta);
}

static uint32_t number_file(struct proto_names *names, const struct profile_file *file)
{
	if (!map_get(&names->file_numbers, file->id)) {
		vec_push(&names->files, (struct proto_names_file){ .path = file->path });
		map_put_number(&names->file_numbers, file->id, (uint32_t)names->files.count);
	}
	return map_get_number(&names->file_numbers, file->id) - 1;
}

static int32_t number_symbol(struct proto_names *names, uint32_t file_number,
			     const struct profile_function *function)
{
	struct proto_names_file *file = &names->files.items[file_number];

	if (!function->named)
		return -1;
	if (!map_get(&names->symbol_numbers, function->id)) {
		vec_push(&file->symbols, (char *)function->name);
		vec_push(&file->mangled_symbols, (char *)function->mangled_name);
		map_put_number(&names->symbol_numbers, function->id, (uint32_t)file->symbols.count);
	}
	return (int32_t)map_get_number(&names->symbol_numbers, function->id) - 1;
}

static void write_frame(struct proto_names *names, const struct profile_frame *frame,
			uint32_t execution_type, bool is_leaf, struct bytes *out)
{
	ReportSample__Sample__CallChainEntry entry = REPORT_SAMPLE__SAMPLE__CALL_CHAIN_ENTRY__INIT;
	ReportSample__Sample__CallChainEntry *entries[] = { &entry };
	ReportSample__Sample part = REPORT_SAMPLE__SAMPLE__INIT;

	SET(entry, vaddr_in_file, frame->vaddr);
	SET(entry, file_id, number_file(names, frame->function->file));
	SET(entry, symbol_id, number_symbol(names, entry.file_id, frame->function));
	if (execution_type != NO_EXECUTION_TYPE)
		SET(entry, execution_type, execution_type);
	part.n_callchain = 1;
	part.callchain = entries;
	add_message(out, &part.base);
}

static void write_sample_head(struct proto_names *names, const struct profile_sample *sample,
			      struct bytes *out)
{
	const struct profile_thread *thread = sample->thread;
	uint32_t number = trie_add(&names->thread_keys, 0, thread->pid, thread->tid);
	ReportSample__Sample part = REPORT_SAMPLE__SAMPLE__INIT;

	vec_resize(&names->threads, trie_count(&names->thread_keys));
	names->threads.items[number - 1] = thread;
	SET(part, time, sample->time);
	SET(part, thread_id, (int32_t)thread->tid);
	SET(part, event_count, sample->period);
	SET(part, event_type_id, sample->event->id);
	add_message(out, &part.base);
}

static void add_unwinding_result(const struct profile_sample *sample, struct bytes *out)
{
	ReportSample__Sample__UnwindingResult result =
		REPORT_SAMPLE__SAMPLE__UNWINDING_RESULT__INIT;
	ReportSample__Sample part = REPORT_SAMPLE__SAMPLE__INIT;

	if (sample->unwinding_failure) {
		SET(result, raw_error_code, (uint32_t)sample->unwinding_failure->code);
		SET(result, error_addr, sample->unwinding_failure->address);
	}
	SET(result, error_code, proto_error_code(sample->stack_end));
	part.unwinding_result = &result;
	add_message(out, &part.base);
}

/* Makes a Record, with its size before it, of the Sample that fills `out`. */
static void write_sample_tail(const struct profile_sample *sample, bool whole, struct bytes *out)
{
	uint8_t prefix[16];

	if (!whole && (sample->unwinding_failure || stack_is_broken(sample->stack_end)))
		add_unwinding_result(sample, out);

	size_t size = out->size;

	bytes_u32(out, 0);
	bytes_u8(out, KEY_OF_SAMPLE);
	bytes_uleb(out, size);

	uint32_t record_size = (uint32_t)(out->size - sizeof record_size);
	size_t prefix_size = out->size - size;

	memcpy(prefix, out->data + size, prefix_size);
	memcpy(prefix, &record_size, sizeof record_size);
	memmove(out->data + prefix_size, out->data, size);
	memcpy(out->data, prefix, prefix_size);
}

static void write_switch(const struct profile_switch *change, struct bytes *out)
{
	ReportSample__ContextSwitch message = REPORT_SAMPLE__CONTEXT_SWITCH__INIT;

	SET(message, switch_on, change->state == CPU_ON);
	SET(message, time, change->time);
	SET(message, thread_id, change->thread->tid);
	ADD_RECORD(out, CONTEXT_SWITCH, context_switch, &message);
}

static void add_file(const struct proto_names_file *file, uint32_t number, struct bytes *out)
{
	ReportSample__File message = REPORT_SAMPLE__FILE__INIT;

	SET(message, id, number);
	message.path = (char *)file->path;
	message.n_symbol = message.n_mangled_symbol = file->symbols.count;
	message.symbol = file->symbols.items;
	message.mangled_symbol = file->mangled_symbols.items;
	ADD_RECORD(out, FILE, file, &message);
}

static void add_thread(const struct profile_thread *thread, struct bytes *out)
{
	ReportSample__Thread message = REPORT_SAMPLE__THREAD__INIT;

	SET(message, thread_id, thread->tid);
	SET(message, process_id, thread->pid);
	message.thread_name = (char *)thread->name;
	ADD_RECORD(out, THREAD, thread, &message);
}

static void write_end(const struct proto_names *names, uint64_t samples, uint64_t lost,
		      struct bytes *out)
{
	ReportSample__LostSituation losses = REPORT_SAMPLE__LOST_SITUATION__INIT;

	SET(losses, sample_count, samples);
	SET(losses, lost_count, lost);
	ADD_RECORD(out, LOST, lost, &losses);
	for (uint32_t i = 0; i < names->files.count; i++)
		add_file(&names->files.items[i], i, out);
	VEC_FOR_EACH (thread, &names->threads)
		add_thread(*thread, out);
	bytes_u32(out, 0);
}

const struct report_sample_format report_sample_proto = {
	.begin = write_begin,
	.frame = write_frame,
	.sample_head = write_sample_head,
	.sample_tail = write_sample_tail,
	.context_switch = write_switch,
	.end = write_end,
};

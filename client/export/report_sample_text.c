#include <inttypes.h>

#include "client/export/report_sample_format.h"
#include "client/profile/proto_codes.h"
#include "common/base/text.h"

void field_text(struct bytes *out, const char *key, const char *text)
{
	bytes_text(out, key);
	bytes_text(out, ": ");
	text_add_printable(out, text);
	bytes_u8(out, '\n');
}

void field_number(struct bytes *out, const char *key, uint64_t number)
{
	bytes_text(out, key);
	bytes_text(out, ": ");
	bytes_decimal(out, number);
	bytes_u8(out, '\n');
}

void field_switch(struct bytes *out, bool on, uint64_t time, uint32_t tid)
{
	bytes_text(out, "context_switch:\n");
	field_text(out, "  switch_on", on ? "true" : "false");
	field_number(out, "  time", time);
	field_number(out, "  thread_id", tid);
}

void field_losses(struct bytes *out, uint64_t samples, uint64_t lost)
{
	bytes_text(out, "lost_situation:\n");
	field_number(out, "  sample_count", samples);
	field_number(out, "  lost_count", lost);
}

static void write_begin(const struct profile *profile, struct bytes *out)
{
	bytes_text(out, "meta_info:\n");
	field_text(out, "  trace_offcpu", profile_info(profile)->off_cpu ? "true" : "false");
	for (uint32_t id = 0; id < profile_event_count(profile); id++)
		field_text(out, "  event_type", profile_event(profile, id)->name);
	for (size_t i = 0; i < PROTO_META_COUNT; i++) {
		const char *value = profile_meta(profile, proto_meta_keys[i]);

		if (value && *value) {
			bytes_text(out, "  ");
			field_text(out, proto_meta_keys[i], value);
		}
	}
}

static void write_frame(struct proto_names *names, const struct profile_frame *frame,
			uint32_t execution_type, bool is_leaf, struct bytes *out)
{
	const char *indent = is_leaf ? "  " : "    ";

	bytes_printf(out, "%svaddr_in_file: %" PRIx64 "\n%s", indent, frame->vaddr, indent);
	field_text(out, "file", frame->function->file->path);
	bytes_text(out, indent);
	field_text(out, "symbol", frame->function->name);
	if (execution_type != NO_EXECUTION_TYPE)
		bytes_printf(out, "%sexecution_type: %s\n", indent,
			     proto_execution_type_name(execution_type));
}

static void write_sample_head(struct proto_names *names, const struct profile_sample *sample,
			      struct bytes *out)
{
	bytes_text(out, "sample:\n");
	field_text(out, "  event_type", sample->event->name);
	field_number(out, "  time", sample->time);
	field_number(out, "  event_count", sample->period);
	if (sample->thread->tid == UINT32_MAX)
		field_text(out, "  thread_id", "-1");
	else
		field_number(out, "  thread_id", sample->thread->tid);
	field_text(out, "  thread_name", sample->thread->name);
}

static void write_before_callers(struct bytes *out)
{
	bytes_text(out, "  callchain:\n");
}

static void write_switch(const struct profile_switch *change, struct bytes *out)
{
	field_switch(out, change->state == CPU_ON, change->time, change->thread->tid);
}

static void write_end(const struct proto_names *names, uint64_t samples, uint64_t lost,
		      struct bytes *out)
{
	field_losses(out, samples, lost);
}

const struct report_sample_format report_sample_text = {
	.begin = write_begin,
	.frame = write_frame,
	.sample_head = write_sample_head,
	.before_callers = write_before_callers,
	.context_switch = write_switch,
	.end = write_end,
};

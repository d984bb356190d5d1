/* The current sample in the structs of the public header. A zeroed one is ready for use. */
#pragma once

#include "client/lib/report/perfd_report.h"
#include "client/profile/profile.h"

struct stack_store {
	VEC(struct perfd_report_entry) entries;
	VEC(struct perfd_report_mapping) mappings;
	VEC(uint64_t) keys;
};

struct current {
	struct perfd_report_sample sample;
	struct perfd_report_call_chain callers;
	const struct perfd_report_event *event; /* NULL before the first sample. */
	const char *tracing_data;

	struct perfd_report_waker waker;
	struct stack_store stack;
	struct stack_store waker_stack;
	struct map events; /* By id. */
	uint8_t *tracing_buffer;
	size_t tracing_size;
};

void current_set(struct current *current, const struct profile_info *info,
		 const struct profile_sample *sample);
void current_deinit(struct current *current);

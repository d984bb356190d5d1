/* What differs between the two forms of report-sample. Each function appends to `out`. */
#pragma once

#include "client/profile/profile.h"
#include "common/base/map.h"
#include "common/base/trie.h"

#define NO_EXECUTION_TYPE UINT32_MAX

/* The files, symbols and threads that report_sample.proto lists at its end. Zeroed, it is empty. */
struct proto_names {
	struct map file_numbers; /* From an id to its number in the file plus 1. */
	struct map symbol_numbers;
	VEC(struct proto_names_file) files;
	struct trie thread_keys;
	VEC(const struct profile_thread *) threads; /* Each under its last name. */
};

void proto_names_deinit(struct proto_names *names);

struct report_sample_format {
	void (*begin)(const struct profile *profile, struct bytes *out);
	/* The result is kept, and used again for the same arguments. */
	void (*frame)(struct proto_names *names, const struct profile_frame *frame,
		      uint32_t execution_type, bool is_leaf, struct bytes *out);
	/* A sample is its head, its frames and its tail. `out` is empty before the head. */
	void (*sample_head)(struct proto_names *names, const struct profile_sample *sample,
			    struct bytes *out);
	void (*before_callers)(struct bytes *out);
	void (*sample_tail)(const struct profile_sample *sample, bool whole, struct bytes *out);
	void (*context_switch)(const struct profile_switch *change, struct bytes *out);
	void (*end)(const struct proto_names *names, uint64_t samples, uint64_t lost,
		    struct bytes *out);
};

extern const struct report_sample_format report_sample_text;
extern const struct report_sample_format report_sample_proto;

/* Lines of "key: value". The key brings its indentation, and the text is made printable. */
void field_text(struct bytes *out, const char *key, const char *text);
void field_number(struct bytes *out, const char *key, uint64_t number);
void field_switch(struct bytes *out, bool on, uint64_t time, uint32_t tid);
void field_losses(struct bytes *out, uint64_t samples, uint64_t lost);

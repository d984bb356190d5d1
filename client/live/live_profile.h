/*
 * An endless stream of segments as a profile, so that the filters, the naming rules and the off-CPU
 * time of every other output hold for it too. Rows wait until they are drained, so that their
 * files can arrive meanwhile. It stays bounded if its owner trims it now and then.
 */
#pragma once

#include "client/profile/profile.h"

struct live_sample {
	const struct profile_sample *sample;
	const Perfd__SegmentHead *head;
	const Perfd__Event *event; /* One of the head's. NULL for time off the CPU. */
	const char *cgroup; /* "" if unknown. */
};

/* For the kernel and its modules, `dso` is the kernel and `file` is NULL. */
struct live_owner {
	/* Samples have fallen in this file, and the host may lack it. */
	bool (*want)(void *context, struct dso *dso, const Perfd__File *file, struct error *err);
	/* May be NULL. If it says no, the file is left unread and its code has no names for now. */
	bool (*is_ready)(void *context, const struct dso *dso);
	bool (*take)(void *context, const struct live_sample *sample, struct error *err);
	void *context;
};

/* Those of filter_option_specs that make sense without an end, for a struct filter_options. */
extern const struct option_spec live_stack_filter_specs[];
extern const struct option_spec live_name_filter_specs[];

struct live_profile;

/* Copies both structs, and borrows the options' strings. */
struct live_profile *live_profile_new(const struct profile_options *options,
				      const struct live_owner *owner, struct error *err);
/* Takes NULL. */
void live_profile_free(struct live_profile *live);

/* After a failure of one of these four, reset it or free it. A head drains what came before it. */
bool live_profile_head(struct live_profile *live, const Perfd__SegmentHead *head,
		       struct error *err);
bool live_profile_batch(struct live_profile *live, const Perfd__Batch *batch, struct error *err);
bool live_profile_drain(struct live_profile *live, struct error *err);
/* Drains, and gives what the threads that are asleep have slept up to that time of the stream. */
bool live_profile_cut(struct live_profile *live, uint64_t time, struct error *err);
/* Forgets the stream and keeps the names. Files will be wanted again. */
void live_profile_reset(struct live_profile *live);
/*
 * After a cut or a reset, with no dso in use elsewhere: begins anew if the profile has grown large
 * or old. Ids of functions and the symbolizer may then be others.
 */
void live_profile_trim(struct live_profile *live);

/* NULL before the first head. */
const Perfd__SegmentHead *live_profile_last_head(const struct live_profile *live);
/* Samples that the device has lost since the stream began. */
uint64_t live_profile_lost(const struct live_profile *live);
struct symbolizer *live_profile_symbolizer(const struct live_profile *live);

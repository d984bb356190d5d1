#include "client/live/live_profile.h"

#include <errno.h>

#include "client/live/stream_namer.h"
#include "common/base/clock.h"
#include "common/spool/format.h"

/* To begin anew costs the reading of the files in use, so it waits until much more has come. */
#define TRIM_DSOS 1024
#define TRIM_ITEMS 200000
#define TRIM_AGE_NS (3600 * NS_PER_SECOND)
#define ITEMS_MAX (4 * MIB)
#define WAITING_ROWS_MAX (256 * KIB)
#define SLEEPERS_MAX (256 * KIB)

/* The profile pairs a sleep with its end. This copy lets one be cut in two. */
struct sleeper {
	struct profile_sample sample;
	size_t depth;
	struct stack_entry stack[];
};

struct live_profile {
	struct profile_options options;
	struct live_owner owner;
	struct sample_source source;
	struct profile *profile;
	uint64_t made_at;

	struct segment_reader reader;
	struct stream_namer namer;
	VEC(struct segment_row) waiting;
	uint64_t time; /* The latest of any row or cut. */
	uint64_t lost;
	uint64_t lost_switches;

	VEC(const char *) cgroups; /* By the id of a profile's thread. */
	struct map sleepers; /* By tid. */
	bool is_cut; /* The profile takes the sleepers to be awake. */
	struct source_item item; /* The source's next. */
};

#define FILTER(field) offsetof(struct filter_options, field)

const struct option_spec live_stack_filter_specs[] = {
	{ "--focus", "REGEX", option_strings, FILTER(focus),
	  "keep only samples that have a matching function on the stack" },
	{ "--ignore", "REGEX", option_strings, FILTER(ignore), "drop those samples" },
	{ 0 },
};

const struct option_spec live_name_filter_specs[] = {
	{ "--include-process-name", "REGEX", option_strings, FILTER(include_process_names),
	  "keep only the samples of processes whose name contains a match" },
	{ "--exclude-process-name", "REGEX", option_strings, FILTER(exclude_process_names),
	  "drop those samples" },
	{ "--include-thread-name", "REGEX", option_strings, FILTER(include_thread_names),
	  "keep only the samples of threads whose name contains a match" },
	{ "--exclude-thread-name", "REGEX", option_strings, FILTER(exclude_thread_names),
	  "drop those samples" },
	{ 0 },
};

static struct profile_tables *tables_of(const struct live_profile *live)
{
	return &live->namer.context->tables;
}

static bool next_item(struct sample_source *source, struct source_item *item, struct error *err)
{
	struct live_profile *live = CONTAINER_OF(source, struct live_profile, source);
	stack_vec spare = item->frames;

	*item = live->item;
	live->item = (struct source_item){ ITEM_END, .frames = spare };
	return true;
}

static const char *find_meta(const struct sample_source *source, const char *key)
{
	return NULL;
}

static void leave_source(struct sample_source *source)
{
}

static struct profile *make_profile(struct live_profile *live, struct error *err)
{
	AUTO(profile_free_indirect)
	struct profile *profile = profile_new(
		&live->options, &(struct profile_needs){ .unnamed = UNNAMED_UNKNOWN }, err);

	return profile && profile_add_source(profile, &live->source, err) ? TAKE(profile) : NULL;
}

static void use_profile(struct live_profile *live, struct profile *profile)
{
	stream_namer_deinit(&live->namer);
	live->namer.context = profile_source_context(profile);
	live->profile = profile;
	live->made_at = monotonic_ns();
}

struct live_profile *live_profile_new(const struct profile_options *options,
				      const struct live_owner *owner, struct error *err)
{
	struct live_profile *live = NEW(struct live_profile);

	live->options = *options;
	live->owner = *owner;
	/* Any segment may be the first to have switches. */
	live->options.filter.off_cpu_mode = OFF_CPU_BOTH;
	live->source =
		(struct sample_source){ next_item,     .meta = find_meta, leave_source,
					"the capture", .is_live = true,	  .info.off_cpu = true };
	live->namer = (struct stream_namer){ &live->reader, .owner = &live->owner };

	struct profile *profile = make_profile(live, err);

	if (!profile) {
		free(live);
		return NULL;
	}
	use_profile(live, profile);
	return live;
}

void live_profile_free(struct live_profile *live)
{
	if (!live)
		return;
	stream_namer_deinit(&live->namer);
	segment_reader_deinit(&live->reader);
	profile_free(live->profile);
	map_deinit_values(&live->sleepers);
	vec_deinit(&live->waiting);
	vec_deinit(&live->cgroups);
	vec_deinit(&live->item.frames);
	free(live);
}

/* Passes an item, with the frames in hand, through the profile. After a reset, nobody is told. */
static bool feed(struct live_profile *live, enum item_kind kind, struct profile_sample sample,
		 const Perfd__Event *event, struct error *err)
{
	bool is_well = true;

	live->item.kind = kind;
	live->item.sample = sample;
	for (const struct profile_sample *made; (made = profile_next(live->profile));) {
		struct live_sample taken = { made, live->reader.head,
					     made->state == CPU_ON ? event : NULL,
					     live->cgroups.items[made->thread->id] };

		is_well = is_well &&
			  (!taken.head || live->owner.take(live->owner.context, &taken, err));
	}
	return is_well;
}

static bool end_sleeps(struct live_profile *live, struct error *err)
{
	bool is_well = true;

	MAP_FOR_EACH (slot, &live->sleepers) {
		const struct sleeper *sleeper = slot->value;
		struct profile_sample waking = { .thread = sleeper->sample.thread,
						 .time = live->time };

		is_well &= feed(live, ITEM_SWITCH, waking, NULL, err);
	}
	live->is_cut = true;
	return is_well;
}

static bool forget_sleepers(struct live_profile *live, struct error *err)
{
	bool is_well = end_sleeps(live, err);

	map_deinit_values(&live->sleepers);
	return is_well;
}

static void resume_sleeps(struct live_profile *live)
{
	MAP_FOR_EACH (slot, &live->sleepers) {
		struct sleeper *sleeper = slot->value;

		live->item.frames.count = 0;
		for (size_t i = 0; i < sleeper->depth; i++)
			vec_push(&live->item.frames, sleeper->stack[i]);
		sleeper->sample.time = live->time;
		feed(live, ITEM_SAMPLE, sleeper->sample, NULL, NULL);
	}
	live->is_cut = false;
}

static void add_sleeper(struct live_profile *live, const struct profile_sample *sample)
{
	const stack_vec *frames = &live->item.frames;
	size_t size = frames->count * sizeof *frames->items;
	struct sleeper *sleeper = xmalloc(sizeof *sleeper + size);

	*sleeper = (struct sleeper){ *sample, frames->count };
	memcpy(sleeper->stack, frames->items, size);
	map_put(&live->sleepers, sample->thread->tid, sleeper);
}

static const struct profile_thread *add_thread(struct live_profile *live,
					       struct profile_thread named, const char *cgroup)
{
	const struct profile_thread *thread = tables_thread(tables_of(live), named.pid, named.tid,
							    named.name, named.process_name);

	vec_resize(&live->cgroups, profile_thread_count(live->profile));
	live->cgroups.items[thread->id] = names_intern(&tables_of(live)->names, cgroup);
	return thread;
}

static const struct profile_thread *name_thread(struct live_profile *live,
						const struct segment_thread *stated)
{
	const char *process = *stated->process_name ? stated->process_name :
			      stated->pid	    ? "unknown" :
						      "swapper";

	return add_thread(live,
			  (struct profile_thread){ 0, stated->pid, stated->tid,
						   *stated->name ? stated->name : process,
						   process },
			  stated->cgroup);
}

static bool feed_row(struct live_profile *live, const struct segment_row *row, struct error *err)
{
	struct profile_sample sample = { .thread = name_thread(live, row->thread),
					 .time = row->time,
					 .cpu = row->cpu };

	live->time = MAX(live->time, row->time);
	free(map_remove(&live->sleepers, row->thread->tid));
	if (row->kind != PERFD__ROW_KIND__ROW_KIND_SAMPLE)
		return feed(live, ITEM_SWITCH, sample, NULL, err);

	const Perfd__Event *event = live->reader.head->events[row->event];
	bool is_sleep = event->role == PERFD__EVENT__ROLE__ROLE_OFF_CPU;
	struct profile_event described = { .name = event->name,
					   .role = is_sleep ? EVENT_OFF_CPU : EVENT_PLAIN };

	if (is_sleep && live->sleepers.count >= SLEEPERS_MAX)
		return error_code(err, E2BIG, "more than %zu threads are asleep", SLEEPERS_MAX);
	sample.event = tables_event(tables_of(live), &described);
	sample.period = row->period;
	sample.stack_end = row->stack_end;
	sample.state = is_sleep ? CPU_OFF_BLOCKED : CPU_ON;
	stream_namer_name(&live->namer, row->leaf, &live->item.frames);
	if (is_sleep)
		add_sleeper(live, &sample);
	return feed(live, ITEM_SAMPLE, sample, event, err);
}

static size_t item_count(const struct live_profile *live)
{
	return (size_t)profile_frame_count(live->profile) + profile_thread_count(live->profile);
}

bool live_profile_drain(struct live_profile *live, struct error *err)
{
	if (live->is_cut)
		resume_sleeps(live);
	VEC_FOR_EACH (row, &live->waiting) {
		if (!feed_row(live, row, err))
			return false;
	}
	live->waiting.count = 0;
	return item_count(live) <= ITEMS_MAX ||
	       error_code(err, E2BIG, "too many addresses and threads; ask for a shorter time");
}

bool live_profile_cut(struct live_profile *live, uint64_t time, struct error *err)
{
	if (!live_profile_drain(live, err))
		return false;
	live->time = MAX(live->time, time);
	return end_sleeps(live, err);
}

/* A thread whose waking was lost may have exited since, and must not sleep on for ever. */
static bool note_losses(struct live_profile *live, const Perfd__Losses *losses, struct error *err)
{
	if (!losses)
		return true;
	live->lost = losses_of_samples(losses);
	if (losses->switches <= live->lost_switches)
		return true;
	live->lost_switches = losses->switches;
	return live_profile_drain(live, err) && forget_sleepers(live, err);
}

static bool is_same_run(const Perfd__SegmentHead *a, const Perfd__SegmentHead *b)
{
	return a && a->capture_id.len == b->capture_id.len &&
	       (!a->capture_id.len ||
		memcmp(a->capture_id.data, b->capture_id.data, a->capture_id.len) == 0);
}

bool live_profile_head(struct live_profile *live, const Perfd__SegmentHead *head, struct error *err)
{
	if (!live_profile_drain(live, err) || !note_losses(live, head->losses, err) ||
	    (!is_same_run(live->reader.head, head) && !forget_sleepers(live, err)))
		return false;
	stream_namer_begin_segment(&live->namer);
	return segment_reader_begin(&live->reader, head, err);
}

/* Nothing here shows who woke a thread, or why it slept. */
static bool add_row(void *context, const struct segment_row *row, struct error *err)
{
	struct live_profile *live = context;
	bool is_sample = row->kind == PERFD__ROW_KIND__ROW_KIND_SAMPLE;

	if (is_sample ?
		    live->reader.head->events[row->event]->role == PERFD__EVENT__ROLE__ROLE_WAKEUP :
		    row->kind != PERFD__ROW_KIND__ROW_KIND_SWITCH_IN)
		return true;
	vec_push(&live->waiting, *row);
	return (!is_sample || stream_namer_want(&live->namer, row->leaf, err)) &&
	       (live->waiting.count < WAITING_ROWS_MAX || live_profile_drain(live, err));
}

bool live_profile_batch(struct live_profile *live, const Perfd__Batch *batch, struct error *err)
{
	return segment_reader_read(&live->reader, batch, add_row, live, err) &&
	       note_losses(live, batch->losses, err);
}

void live_profile_reset(struct live_profile *live)
{
	stream_namer_deinit(&live->namer);
	segment_reader_deinit(&live->reader);
	live->reader = (struct segment_reader){ 0 };
	forget_sleepers(live, NULL);
	live->waiting.count = 0;
	live->time = live->lost = live->lost_switches = 0;
}

static void carry_over(struct live_profile *live, struct sleeper *sleeper, const char *cgroup)
{
	struct profile_sample *sample = &sleeper->sample;

	sample->thread = add_thread(live, *sample->thread, cgroup);
	sample->event = tables_event(tables_of(live), sample->event);
	for (size_t i = 0; i < sleeper->depth; i++)
		sleeper->stack[i] = stack_entry_carry_over(tables_of(live), &sleeper->stack[i]);
}

void live_profile_trim(struct live_profile *live)
{
	struct profile *old = live->profile, *fresh;
	struct error err;

	if ((symbolizer_dso_count(live_profile_symbolizer(live)) < TRIM_DSOS &&
	     item_count(live) < TRIM_ITEMS && monotonic_ns() - live->made_at < TRIM_AGE_NS) ||
	    !(fresh = make_profile(live, &err)))
		return;

	AUTO_FREE const char **cgroups = live->cgroups.items;

	memset(&live->cgroups, 0, sizeof live->cgroups);
	use_profile(live, fresh);
	MAP_FOR_EACH (slot, &live->sleepers) {
		struct sleeper *sleeper = slot->value;

		carry_over(live, sleeper, cgroups[sleeper->sample.thread->id]);
	}
	profile_free(old);
}

const Perfd__SegmentHead *live_profile_last_head(const struct live_profile *live)
{
	return live->reader.head;
}

uint64_t live_profile_lost(const struct live_profile *live)
{
	return live->lost;
}

struct symbolizer *live_profile_symbolizer(const struct live_profile *live)
{
	return live->namer.context->symbolizer;
}

#include "client/profile/profile.h"

#include "client/profile/filter.h"
#include "client/profile/idle_threads.h"
#include "client/profile/off_cpu.h"
#include "client/profile/source.h"
#include "client/profile/stack_rules.h"
#include "common/base/clock.h"

/* Inputs from one boot differ by less than this in how they relate their clock to the wall's. */
#define SAME_CLOCK_NS NS_PER_MS

/* One input, and what must be kept apart from the others'. */
struct lane {
	struct sample_source *source;
	struct source_item item;
	bool loaded; /* `item` has not been used yet. */
	uint64_t shift; /* From its clock to the profile's. */
	struct off_cpu_tracker off_cpu;
	struct idle_threads idle;
	/* An item gives at most an ended stretch and itself. */
	const struct profile_sample *ready[2];
};

struct profile {
	struct source_context context;
	VEC(struct lane *) lanes;
	struct stack_rules *rules;
	struct filter *filter;
	enum off_cpu_mode chosen_mode;
	bool excludes_idle;
	bool knows_idle;

	struct lane *current;
	struct profile_sample sample;
	struct profile_waker waker;
	bool failed;
	struct error error;

	struct profile_info info;
	bool window_had_sample;
	uint64_t first_wall; /* Of the samples outside the window. */
	uint64_t last_wall;
	VEC(uint64_t) unnamed_samples; /* By file id. */
	VEC(struct unnamed_file) unnamed_files;
};

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	VEC_FOR_EACH (each, &profile->lanes) {
		struct lane *lane = *each;

		lane->source->free(lane->source);
		vec_deinit(&lane->item.frames);
		off_cpu_deinit(&lane->off_cpu);
		idle_threads_deinit(&lane->idle);
		free(lane);
	}
	vec_deinit(&profile->lanes);
	stack_rules_free(profile->rules);
	filter_free(profile->filter);
	vec_deinit(&profile->unnamed_samples);
	vec_deinit(&profile->unnamed_files);
	tables_deinit(&profile->context.tables);
	symbolizer_free(profile->context.symbolizer);
	free(profile);
}

void profile_free_indirect(struct profile **profile)
{
	profile_free(*profile);
}

static bool can_mix(const struct sample_source *source)
{
	return source->on_cpu_event && source->on_cpu_event->in_nanoseconds;
}

static bool check_source(const struct sample_source *source, const struct filter *filter,
			 enum off_cpu_mode mode, bool excludes_idle, struct error *err)
{
	if (!source->info.off_cpu && (excludes_idle || (mode && mode != OFF_CPU_ON_ONLY)))
		return error_set(err, "%s has no off-CPU time: record it with --trace-offcpu",
				 source->name);
	if (mode == OFF_CPU_MIXED && !can_mix(source))
		return error_set(err,
				 "%s does not count its on-CPU samples in time, so they cannot be "
				 "mixed with off-CPU time: use --trace-offcpu on-off-cpu",
				 source->name);
	if (excludes_idle && !source->rewind)
		return error_set(err, "idle threads cannot be found in %s, which is live",
				 source->name);
	return filter_check_input(filter, source->name, &source->info, err);
}

static void settle_mode(struct profile *profile)
{
	enum off_cpu_mode usual = profile->context.needs.raw_off_cpu && !profile->excludes_idle ?
					  OFF_CPU_DEFAULT :
					  OFF_CPU_MIXED;

	VEC_FOR_EACH (lane, &profile->lanes)
		if (usual && !can_mix((*lane)->source))
			usual = OFF_CPU_BOTH;
	if (!profile->info.off_cpu)
		return;
	profile->info.off_cpu_mode = profile->chosen_mode ? profile->chosen_mode : usual;
	VEC_FOR_EACH (each, &profile->context.tables.events.items) {
		struct profile_event *event = *each;

		if (event->role == EVENT_OFF_CPU)
			event->in_nanoseconds = profile->info.off_cpu_mode != OFF_CPU_DEFAULT;
	}
}

static bool set_rules(struct profile *profile, const struct profile_options *options,
		      struct error *err)
{
	const struct filter_options *asked = &options->filter;
	struct source_context *context = &profile->context;
	struct filter *filter = filter_new(asked, err);
	bool ok = filter;

	VEC_FOR_EACH (lane, &profile->lanes)
		ok = ok && check_source((*lane)->source, filter, asked->off_cpu_mode,
					asked->exclude_idle_threads, err);

	struct stack_rules *rules = ok ? stack_rules_new(context, &options->naming, err) : NULL;

	if (!rules) {
		filter_free(filter);
		return false;
	}
	if (filter_has_empty_file(filter))
		source_notice(context, "%s lists no range of time, so it leaves nothing out",
			      asked->filter_file);
	filter_free(profile->filter);
	stack_rules_free(profile->rules);
	profile->filter = filter;
	profile->rules = rules;
	profile->chosen_mode = asked->off_cpu_mode;
	profile->excludes_idle = asked->exclude_idle_threads;
	context->callers_matter = filter_reads_stacks(filter) || stack_rules_remove_frames(rules) ||
				  profile->excludes_idle;
	context->tables.unnamed =
		options->naming.unnamed ? options->naming.unnamed : context->needs.unnamed;
	settle_mode(profile);
	return true;
}

bool profile_configure(struct profile *profile, const struct profile_options *options,
		       struct error *err)
{
	return symbolizer_add_options(profile->context.symbolizer, &options->symbols, err) &&
	       set_rules(profile, options, err);
}

struct profile *profile_new(const struct profile_options *options,
			    const struct profile_needs *needs, struct error *err)
{
	AUTO(profile_free_indirect) struct profile *profile = NEW(struct profile);
	struct source_context *context = &profile->context;

	if (needs)
		context->needs = *needs;
	profile->first_wall = UINT64_MAX;
	context->symbolizer = symbolizer_new(&options->symbols, err);
	if (!context->symbolizer || !set_rules(profile, options, err))
		return NULL;
	symbolizer_on_notice(context->symbolizer, context->needs.notice, context->needs.context);
	return TAKE(profile);
}

struct source_context *profile_source_context(struct profile *profile)
{
	return &profile->context;
}

/* Inputs from several boots are put on the clock of the earliest, so that no time is negative. */
static void align_clocks(struct profile *profile)
{
	struct profile_info *info = &profile->info;

	VEC_FOR_EACH (lane, &profile->lanes) {
		info->has_wall_clock &= (*lane)->source->info.has_wall_clock;
		info->wall_offset = MIN(info->wall_offset, (*lane)->source->info.wall_offset);
	}
	if (!info->has_wall_clock)
		info->wall_offset = 0;
	VEC_FOR_EACH (lane, &profile->lanes) {
		uint64_t shift =
			(uint64_t)(*lane)->source->info.wall_offset - (uint64_t)info->wall_offset;

		(*lane)->shift = info->has_wall_clock && shift >= SAME_CLOCK_NS ? shift : 0;
	}
}

bool profile_add_source(struct profile *profile, struct sample_source *source, struct error *err)
{
	struct lane *lane = NEW(struct lane);

	lane->source = source;
	vec_push(&profile->lanes, lane);
	if (!profile->context.source_count++)
		profile->info = source->info;
	if (source->info.off_cpu != profile->info.off_cpu)
		return error_set(err,
				 "%s and %s cannot be merged: only one of them was recorded with "
				 "--trace-offcpu",
				 profile->lanes.items[0]->source->name, source->name);
	profile->info.has_wakeups |= source->info.has_wakeups;
	profile->info.cpu_count = MAX(profile->info.cpu_count, source->info.cpu_count);
	align_clocks(profile);
	settle_mode(profile);
	return check_source(source, profile->filter, profile->chosen_mode, profile->excludes_idle,
			    err);
}

static bool add_file(struct profile *profile, const char *path, struct error *err)
{
	struct input_file input;

	if (!input_file_open(&input, path, err))
		return false;

	struct sample_source *source = input.format == INPUT_PERF_DATA ?
					       perfdata_source_new(&profile->context, &input, err) :
					       proto_source_new(&profile->context, &input, err);

	return source && profile_add_source(profile, source, err);
}

struct profile *profile_open(const struct profile_options *options,
			     const struct profile_needs *needs, struct error *err)
{
	AUTO(profile_free_indirect) struct profile *profile = profile_new(options, needs, err);

	if (!profile || (!options->inputs.count && !add_file(profile, "perf.data", err)))
		return NULL;
	VEC_FOR_EACH (path, &options->inputs)
		if (!add_file(profile, *path, err))
			return NULL;
	return TAKE(profile);
}

static bool load_item(struct profile *profile, struct lane *lane)
{
	struct source_item *item = &lane->item;

	if (!lane->source->next(lane->source, item, &profile->error)) {
		profile->failed = true;
		return false;
	}
	lane->loaded = item->kind != ITEM_END || !lane->source->is_live;
	if (item->kind == ITEM_SAMPLE) {
		stack_rules_apply(profile->rules, lane->source->java_is_settled, &item->frames);
		item->sample.stack = item->frames.items;
		item->sample.depth = item->frames.count;
	}
	return true;
}

/* Uses the loaded item up, and leaves in `ready` the samples that it completes. */
static void follow_item(struct lane *lane, bool measures_off_cpu)
{
	const struct source_item *item = &lane->item;
	const struct profile_sample *sample = &item->sample;
	uint32_t tid = sample->thread->tid;

	lane->loaded = false;
	if (!measures_off_cpu) {
		lane->ready[1] = item->kind == ITEM_SAMPLE ? sample : NULL;
	} else if (item->kind == ITEM_SWITCH) {
		if (sample->state == CPU_ON)
			lane->ready[0] = off_cpu_end(&lane->off_cpu, tid, sample->time);
		else if (sample->state == CPU_OFF_RUNNABLE)
			off_cpu_mark_preempted(&lane->off_cpu, tid, sample->time);
	} else if (sample->event->role == EVENT_WAKEUP) {
		off_cpu_mark_woken(&lane->off_cpu, item->woken_tid, sample, item->in_interrupt);
	} else {
		lane->ready[0] = off_cpu_end(&lane->off_cpu, tid, sample->time);
		if (sample->event->role == EVENT_OFF_CPU)
			off_cpu_begin(&lane->off_cpu, sample);
		else
			lane->ready[1] = sample;
	}
}

static const struct profile_sample *take_ready(struct lane *lane)
{
	return lane->ready[0] ? TAKE(lane->ready[0]) : TAKE(lane->ready[1]);
}

/* Whether a thread was idle is known only at the end, so this reads each input once more. */
static void find_idle_threads(struct profile *profile)
{
	profile->knows_idle = true;
	VEC_FOR_EACH (each, &profile->lanes) {
		struct lane *lane = *each;

		while (load_item(profile, lane) && lane->item.kind != ITEM_END) {
			follow_item(lane, true);
			for (const struct profile_sample *sample; (sample = take_ready(lane));)
				idle_threads_add(&lane->idle, sample);
		}
		lane->loaded = false;
		off_cpu_deinit(&lane->off_cpu);
		lane->source->rewind(lane->source);
	}
}

static uint64_t item_time(const struct lane *lane)
{
	return lane->item.sample.time + lane->shift;
}

/* NULL at the end, and on failure. */
static struct lane *earliest_lane(struct profile *profile)
{
	struct lane *earliest = NULL;

	VEC_FOR_EACH (each, &profile->lanes) {
		struct lane *lane = *each;

		if (profile->failed || (!lane->loaded && !load_item(profile, lane)))
			return NULL;
		if (lane->item.kind != ITEM_END &&
		    (!earliest || item_time(lane) < item_time(earliest)))
			earliest = lane;
	}
	return earliest;
}

static const struct profile_thread *shown_thread(struct profile *profile,
						 const struct profile_thread *thread)
{
	return filter_shown_thread(profile->filter, &profile->context.tables, thread);
}

static bool keeps_place(struct profile *profile, const struct lane *lane,
			const struct profile_sample *sample, uint64_t input_time)
{
	return filter_keeps_place(profile->filter, sample, input_time) &&
	       !(profile->excludes_idle && idle_threads_has(&lane->idle, sample->thread->tid));
}

static void tell_of_switch(struct profile *profile, const struct lane *lane)
{
	const struct profile_needs *needs = &profile->context.needs;
	const struct profile_sample *change = &lane->item.sample;
	struct profile_sample moment = { .thread = change->thread,
					 .time = item_time(lane),
					 .cpu = change->cpu };

	if (filter_clip_to_window(profile->filter, profile->info.wall_offset, &moment) &&
	    keeps_place(profile, lane, &moment, change->time))
		needs->context_switch(
			needs->context,
			&(struct profile_switch){ shown_thread(profile, moment.thread), moment.time,
						  moment.cpu, change->state });
}

static bool mode_keeps(enum off_cpu_mode mode, const struct profile_sample *sample)
{
	return mode != (sample->state == CPU_ON ? OFF_CPU_OFF_ONLY : OFF_CPU_ON_ONLY);
}

static bool window_keeps(struct profile *profile, struct profile_sample *sample)
{
	uint64_t wall = sample->time + (uint64_t)profile->info.wall_offset;

	if (filter_clip_to_window(profile->filter, profile->info.wall_offset, sample)) {
		profile->window_had_sample = true;
		return true;
	}
	profile->first_wall = MIN(profile->first_wall, wall);
	profile->last_wall = MAX(profile->last_wall, wall);
	return false;
}

static void count_sample(struct profile *profile, const struct profile_sample *sample)
{
	struct profile_info *info = &profile->info;
	const struct profile_function *leaf = sample_function(sample, 0);
	uint64_t end = sample->time + (sample->state == CPU_ON ? 0 : sample->period);

	info->first_time = info->samples++ ? MIN(info->first_time, sample->time) : sample->time;
	info->last_time = MAX(info->last_time, end);
	info->stack_ends[sample->stack_end]++;
	for (size_t level = 0; !info->has_callers && level + 1 < sample->depth; level++)
		info->has_callers = !sample->stack[level].frame->inlined;
	if (leaf->named)
		return;
	if (leaf->file->id >= profile->unnamed_samples.count)
		vec_resize(&profile->unnamed_samples, (size_t)leaf->file->id + 1);
	profile->unnamed_samples.items[leaf->file->id]++;
}

/* Makes profile->sample of a lane's sample, unless the mode or a filter leaves it out. */
static bool present(struct profile *profile, const struct lane *lane,
		    const struct profile_sample *ready)
{
	struct profile_sample *sample = &profile->sample;

	*sample = *ready;
	sample->time += lane->shift;
	if (!window_keeps(profile, sample) || !mode_keeps(profile->info.off_cpu_mode, sample) ||
	    !sample->depth || !keeps_place(profile, lane, sample, ready->time) ||
	    !filter_keeps_stack(profile->filter, sample)) {
		profile->info.samples_filtered++;
		return false;
	}
	sample->thread = shown_thread(profile, sample->thread);
	if (sample->state != CPU_ON && profile->info.off_cpu_mode == OFF_CPU_MIXED)
		sample->event = lane->source->on_cpu_event;
	if (sample->waker) {
		profile->waker = *sample->waker;
		profile->waker.thread = shown_thread(profile, profile->waker.thread);
		profile->waker.time += lane->shift;
		sample->waker = &profile->waker;
	}
	count_sample(profile, sample);
	return true;
}

static void sum_losses(struct profile *profile)
{
	profile->info.samples_lost = 0;
	VEC_FOR_EACH (lane, &profile->lanes) {
		profile->info.samples_lost += (*lane)->source->info.samples_lost;
		profile->info.truncated |= (*lane)->source->info.truncated;
	}
}

const struct profile_sample *profile_next(struct profile *profile)
{
	if (UNLIKELY(profile->excludes_idle && !profile->knows_idle))
		find_idle_threads(profile);
	for (;;) {
		struct lane *lane = profile->current;

		for (const struct profile_sample *ready; lane && (ready = take_ready(lane));)
			if (present(profile, lane, ready))
				return &profile->sample;
		lane = profile->current = earliest_lane(profile);
		if (!lane) {
			sum_losses(profile);
			return NULL;
		}
		if (lane->item.kind == ITEM_SWITCH && profile->context.needs.context_switch)
			tell_of_switch(profile, lane);
		follow_item(lane, profile->info.off_cpu_mode != OFF_CPU_DEFAULT);
	}
}

bool profile_finish(struct profile *profile, struct error *err)
{
	if (profile->failed)
		return error_code(err, profile->error.code, "%s", profile->error.text);
	if (filter_has_window(profile->filter) && !profile->window_had_sample)
		return filter_fail_empty_window(profile->filter, profile->first_wall,
						profile->last_wall, err);
	return filter_check_result(profile->info.samples, profile->info.samples_filtered, err);
}

const struct profile_info *profile_info(const struct profile *profile)
{
	return &profile->info;
}

const char *profile_meta(const struct profile *profile, const char *key)
{
	const struct sample_source *first = profile->lanes.items[0]->source;

	return first->meta(first, key);
}

struct perfdata_reader *profile_reader(const struct profile *profile)
{
	return profile->lanes.items[0]->source->reader;
}

struct dso *profile_kernel(const struct profile *profile)
{
	return profile->current ? profile->current->source->kernel : NULL;
}

#define DEFINE_TABLE_ACCESS(noun)                                                               \
	uint32_t profile_##noun##_count(const struct profile *profile)                          \
	{                                                                                       \
		return (uint32_t)profile->context.tables.noun##s.items.count;                   \
	}                                                                                       \
                                                                                                \
	const struct profile_##noun *profile_##noun(const struct profile *profile, uint32_t id) \
	{                                                                                       \
		return profile->context.tables.noun##s.items.items[id];                         \
	}

DEFINE_TABLE_ACCESS(event)
DEFINE_TABLE_ACCESS(thread)
DEFINE_TABLE_ACCESS(file)
DEFINE_TABLE_ACCESS(function)
DEFINE_TABLE_ACCESS(frame)

static const char *why_unnamed(const struct profile_file *file)
{
	if (file->unknown)
		return "the profile does not say what was mapped at these addresses";
	return file->dso ? dso_why_unnamed(file->dso) :
			   "the profile holds no name for these addresses";
}

static int compare_most_samples_first(const void *left, const void *right)
{
	const struct unnamed_file *a = left, *b = right;

	return a->samples != b->samples ? COMPARE(b->samples, a->samples) :
					  COMPARE(a->file->id, b->file->id);
}

const struct unnamed_file *profile_unnamed_files(struct profile *profile, size_t *count)
{
	profile->unnamed_files.count = 0;
	for (uint32_t id = 0; id < profile->unnamed_samples.count; id++) {
		const struct profile_file *file = profile_file(profile, id);
		uint64_t samples = profile->unnamed_samples.items[id];

		if (samples)
			vec_push(&profile->unnamed_files,
				 (struct unnamed_file){ file, samples, why_unnamed(file) });
	}
	vec_sort(&profile->unnamed_files, compare_most_samples_first);
	*count = profile->unnamed_files.count;
	return profile->unnamed_files.items;
}

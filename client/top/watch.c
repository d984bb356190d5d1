#include "client/top/watch.h"

#include <unistd.h>

#include "common/base/clock.h"

/* A sample counts half after about this long. */
#define FADING_NS (4 * NS_PER_SECOND)
/* How long the view waits for a file rather than show its code without names. */
#define FETCH_PATIENCE_NS (2 * NS_PER_SECOND)

static bool want_file(void *context, struct dso *dso, const Perfd__File *file, struct error *err)
{
	struct watch *watch = context;

	if (file ? fetcher_add_file(&watch->fetcher, dso, file) :
		   fetcher_add_kernel(&watch->fetcher, dso))
		map_put(&watch->awaited, dso_id(dso), dso);
	return true;
}

static bool is_file_ready(void *context, const struct dso *dso)
{
	const struct watch *watch = context;

	return !map_get(&watch->awaited, dso_id(dso));
}

bool watch_connect(struct watch *watch, const struct transport_options *where,
		   const struct watch_options *options, const struct capture_listener *listener,
		   struct error *err)
{
	struct tally_files files = { want_file, is_file_ready, watch };

	watch->options = options;
	watch->tally = stack_tally_new(&options->symbols, &files, err);
	if (!watch->tally)
		return false;
	symbolizer_index_now(stack_tally_symbolizer(watch->tally));
	if (!live_capture_connect(&watch->capture, where, &options->target, listener, err) ||
	    !live_capture_resolve(&watch->capture, &options->events, EVENTS_SAMPLED, err))
		return false;
	watch->fetcher.link = watch->capture.link;
	return watch->capture.events.events.count == 1 ||
	       error_set(err,
			 "top shows one event; 'perfc record' takes several, and off-CPU time");
}

static bool handle_reply(void *context, const Perfd__Reply *reply, struct error *err)
{
	struct watch *watch = context;

	if (reply->kind_case == PERFD__REPLY__KIND_SEGMENT_HEAD)
		return stack_tally_head(watch->tally, reply->segment_head, err);
	if (reply->kind_case == PERFD__REPLY__KIND_BATCH)
		return stack_tally_batch(watch->tally, reply->batch, err);
	fetcher_handle(&watch->fetcher, reply);
	if (watch->awaited.count && !fetcher_is_busy(&watch->fetcher)) {
		fetcher_deinit(&watch->fetcher, "the device did not send it");
		map_deinit(&watch->awaited);
	}
	return true;
}

bool watch_start(struct watch *watch, struct error *err)
{
	const struct sampling_options *sampling = &watch->options->sampling;
	AUTO(sampling_release) Perfd__Start start = PERFD__START__INIT;

	sampling_apply(sampling, &start);
	if (sampling->exclude_profiler && transport_is_private(link_transport(watch->capture.link)))
		sampling_exclude_pid(&start, (uint32_t)getpid());
	if (!live_capture_start(&watch->capture, &start, handle_reply, watch, err))
		return false;
	watch->updated_ns = monotonic_ns();
	return true;
}

bool watch_is_due(const struct watch *watch)
{
	return monotonic_ns() - watch->updated_ns >=
	       watch->options->interval_ns + (watch->awaited.count ? FETCH_PATIENCE_NS : 0);
}

void watch_update(struct watch *watch)
{
	AUTO(named_stacks_deinit) struct named_stacks stacks = { 0 };
	uint64_t now = monotonic_ns(), elapsed = MAX(now - watch->updated_ns, 1);

	stack_tally_take(watch->tally, &stacks);
	heat_update(&watch->heat, (double)FADING_NS / (double)(FADING_NS + elapsed), &stacks);
	watch->samples += stacks.samples;
	watch->samples_per_second = stacks.samples * NS_PER_SECOND / elapsed;
	watch->updated_ns = now;
	if (!watch->awaited.count)
		stack_tally_trim(watch->tally);
}

void watch_deinit(struct watch *watch)
{
	if (!watch->tally)
		return;
	fetcher_deinit(&watch->fetcher, "the capture ended first");
	live_capture_deinit(&watch->capture);
	map_deinit(&watch->awaited);
	stack_tally_free(watch->tally);
	heat_deinit(&watch->heat);
}

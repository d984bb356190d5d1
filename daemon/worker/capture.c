#include "daemon/worker/capture.h"

#include <errno.h>
#include <sys/random.h>

#include "common/wire/framing.h"
#include "daemon/worker/attach.h"
#include "daemon/worker/command_output.h"
#include "daemon/worker/counts.h"
#include "daemon/worker/fetch_server.h"
#include "daemon/worker/sleepers.h"
#include "daemon/worker/start_request.h"
#include "daemon/worker/target_watch.h"
#include "daemon/worker/timer.h"

/* A wake-up costs more than a dozen samples do, so ticks are rare unless something is urgent. */
#define TICK_NS (200 * NS_PER_MS)
#define DETACHED_TICK_NS NS_PER_SECOND
#define URGENT_TICK_NS (8 * NS_PER_MS)
#define HOLDING_TICK_NS (4 * NS_PER_MS)
#define COUNTING_TICK_NS (20 * NS_PER_MS)
#define UPKEEP_INTERVAL_NS (500 * NS_PER_MS)
#define MODULES_INTERVAL_NS (5 * NS_PER_SECOND)

enum {
	/* The first stack that needs joining must be seen soon, and a capture may be short. */
	URGENT_TICKS_AT_START = 4,
	URGENT_ROUNDS_AFTER_JOIN = 8,
	FILE_DESCRIPTORS_MAX = 512,
};

enum phase { PHASE_RUNNING, PHASE_ENDING, PHASE_ENDED };

struct capture {
	struct capture_host host;
	Perfd__Start *start;
	struct capture_spec spec;
	struct device_facts facts;
	uint8_t id[16];
	Perfd__Kernel kernel;

	struct pipeline pipeline;
	struct attacher attacher;
	struct target_watch watch;
	struct sleepers sleepers;
	struct fetch_server fetch_server;
	struct command_output output;

	enum phase phase;
	bool sampling;
	Perfd__End end;
	uint32_t stop_request;
	struct event *tick;
	struct event *deadline;
	unsigned urgent_ticks;
	uint64_t started_at;
	uint64_t flushed_at;
	uint64_t kept_up_at;
	uint64_t modules_read_at;
};

static void send_state(struct capture *capture, uint32_t request_id)
{
	Perfd__State state = PERFD__STATE__INIT;

	state.sampling = capture->sampling;
	state.clock_ns = segment_writer_now(&capture->pipeline.writer);
	if (capture->spec.target_kind == TARGET_COMMAND)
		state.launched_pid = capture->spec.pids[0];
	SINK_SEND(capture->host.sink, request_id, STATE, state, &state);
}

static void set_sampling(struct capture *capture, bool sampling)
{
	struct pipeline *pipeline = &capture->pipeline;
	bool tracks_sleep = capture->spec.switches && !capture->spec.counting;

	if (sampling == capture->sampling)
		return;
	capture->sampling = sampling;
	if (sampling)
		pipeline_drain(pipeline, true);

	uint64_t before = segment_writer_now(&pipeline->writer);

	event_set_enable(&pipeline->events, sampling);
	if (sampling && tracks_sleep)
		sleepers_begin(&capture->sleepers, before);
	if (sampling)
		return;
	pipeline_drain(pipeline, true);
	if (tracks_sleep)
		sleepers_end(&capture->sleepers, segment_writer_now(&pipeline->writer));
}

static bool send_end(void *context, const struct item *step, bool must_succeed)
{
	struct capture *capture = context;
	struct pipeline *pipeline = &capture->pipeline;
	Perfd__End *end = &capture->end;

	if (pipeline->tracker.jit && !jit_finish(pipeline->tracker.jit, must_succeed))
		return false;
	if (capture->spec.counting) {
		end->counts = counts_read(pipeline, monotonic_ns() - capture->started_at);
	} else {
		pipeline_read_losses(pipeline);
		segment_writer_flush(&pipeline->writer);
	}
	command_output_poll(&capture->output);
	end->samples = pipeline->writer.samples;
	end->losses = &pipeline->writer.losses;
	end->clock_ns = step->record.time;
	SINK_SEND(capture->host.sink, 0, END, end, end);
	if (end->counts)
		wire_free(TAKE(end->counts));
	capture->phase = PHASE_ENDED;
	if (capture->stop_request)
		send_state(capture, capture->stop_request);
	event_set_close_in_job(&pipeline->events, pipeline->files.opener);
	return true;
}

static void begin_end(struct capture *capture, Perfd__End__Reason reason)
{
	struct pipeline *pipeline = &capture->pipeline;

	if (capture->phase != PHASE_RUNNING)
		return;
	capture->phase = PHASE_ENDING;
	capture->end.reason = reason;
	set_sampling(capture, false);
	rings_stop_waking(&pipeline->rings);
	pipeline_add_step(pipeline, segment_writer_now(&pipeline->writer), send_end, capture);
}

static void end_if_targets_have_gone(struct capture *capture)
{
	const struct target_watch *watch = &capture->watch;

	if (capture->phase != PHASE_RUNNING)
		return;
	if (watch->monitor_has_gone) {
		capture->end.message = "the daemon's monitor has gone";
		begin_end(capture, PERFD__END__REASON__REASON_FAULT);
	} else if (watch->have_exited) {
		capture->end.command_exited = capture->spec.target_kind == TARGET_COMMAND;
		capture->end.command_exit_code = watch->command_exit_code;
		begin_end(capture, PERFD__END__REASON__REASON_TARGET_EXITED);
	}
}

static void keep_up(struct capture *capture, uint64_t now)
{
	struct pipeline *pipeline = &capture->pipeline;

	capture->kept_up_at = now;
	if (!pipeline->backlog.first)
		tracker_tidy(&pipeline->tracker);
	file_table_tidy(&pipeline->files);
	stack_joiner_tidy(&pipeline->sampler.joiner, &pipeline->tracker.table);
	if (capture->spec.per_cpu)
		event_set_cover_cpus(&pipeline->events, &(struct error){ 0 });
	if (now - capture->modules_read_at >= MODULES_INTERVAL_NS) {
		capture->modules_read_at = now;
		kernel_space_refresh(&pipeline->kernel, &pipeline->files);
	}
}

static uint64_t tick_interval(struct capture *capture)
{
	const struct stack_joiner *joiner = &capture->pipeline.sampler.joiner;

	if (capture->spec.counting)
		return COUNTING_TICK_NS;
	if (capture->pipeline.backlog.first && joiner->held_through_round + 1 >= joiner->round)
		return HOLDING_TICK_NS;
	if (capture->urgent_ticks || target_watch_is_urgent(&capture->watch, monotonic_ns()) ||
	    (joiner->last_needed_round &&
	     joiner->round - joiner->last_needed_round < URGENT_ROUNDS_AFTER_JOIN))
		return URGENT_TICK_NS;
	/* A host that sends the batches also drains; only a search by name must still be prompt. */
	if (capture->host.pipeline &&
	    (capture->spec.per_cpu || capture->spec.target_kind != TARGET_SEARCH))
		return DETACHED_TICK_NS;
	return TICK_NS;
}

/* After a drain, whatever caused it. While rings wake the worker, the timer never has to. */
static void after_drain(struct capture *capture)
{
	struct pipeline *pipeline = &capture->pipeline;
	uint64_t now = monotonic_ns();

	target_watch_poll(&capture->watch, now);
	if (capture->spec.counting)
		counts_learn_names(pipeline);
	if (now - capture->flushed_at >= TICK_NS) {
		capture->flushed_at = now;
		if (pipeline->has_unread_losses)
			pipeline_read_losses(pipeline);
		if (!capture->spec.counting && !capture->host.pipeline)
			segment_writer_flush(&pipeline->writer);
		command_output_poll(&capture->output);
		attacher_search(&capture->attacher);
	}
	if (now - capture->kept_up_at >= UPKEEP_INTERVAL_NS)
		keep_up(capture, now);
	timer_set(capture->tick, tick_interval(capture));
}

static void on_ring(evutil_socket_t fd, short what, void *context)
{
	struct capture *capture = context;

	pipeline_drain(&capture->pipeline, false);
	pipeline_resume(&capture->pipeline);
	if (capture->phase == PHASE_RUNNING)
		after_drain(capture);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct capture *capture = context;

	if (capture->phase != PHASE_ENDED)
		pipeline_drain(&capture->pipeline, false);
	pipeline_resume(&capture->pipeline);
	capture->urgent_ticks -= capture->urgent_ticks > 0;
	if (capture->phase == PHASE_RUNNING)
		after_drain(capture);
	else if (capture->phase == PHASE_ENDING)
		timer_set(capture->tick, HOLDING_TICK_NS);
	capture->host.ready(capture->host.context);
}

static void on_jobs_done(void *context)
{
	struct capture *capture = context;
	struct pipeline *pipeline = &capture->pipeline;

	/* A survey of sleepers must be held against every record from before it ended. */
	if (capture->sleepers.surveys.count && capture->phase == PHASE_RUNNING)
		pipeline_drain(pipeline, true);
	pipeline_resume(pipeline);
	end_if_targets_have_gone(capture);
	if (capture->phase == PHASE_RUNNING &&
	    (pipeline->saw_exit || tick_interval(capture) < TICK_NS))
		after_drain(capture);
	capture->host.ready(capture->host.context);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
	begin_end(context, PERFD__END__REASON__REASON_DURATION);
}

static Perfd__Start *clone_start(const Perfd__Start *start)
{
	size_t size = perfd__start__get_packed_size(start);
	AUTO_FREE uint8_t *packed = xmalloc(size);

	return perfd__start__unpack(NULL, perfd__start__pack(start, packed), packed);
}

static bool has_present_cpu(const struct capture *capture, struct error *err)
{
	for (size_t i = 0; i < capture->start->n_cpus; i++) {
		if (!cpu_mask_has(&capture->facts.present_cpus, capture->start->cpus[i]))
			return error_code(err, EINVAL, "this device has no CPU %u",
					  capture->start->cpus[i]);
	}
	return true;
}

static bool settle_with_monitor(struct capture *capture, struct error *err)
{
	struct monitor_client *monitor = capture->host.monitor;
	struct capture_spec *spec = &capture->spec;
	MONITOR_ANSWER(settled);

	if (!capture_spec_from_message(capture->start, spec, err) ||
	    !monitor_ask(monitor, &(struct monitor_request){ CALL_DESCRIBE }, &capture->facts,
			 sizeof capture->facts, err) ||
	    !has_present_cpu(capture, err) ||
	    !selection_init(&capture->pipeline.selection, capture->start,
			    capture->facts.monitor_pid, err) ||
	    !monitor_call_with(monitor, &(struct monitor_request){ CALL_START }, spec, sizeof *spec,
			       &settled, err))
		return false;
	memcpy(spec, settled.data.data, sizeof *spec);
	capture_spec_update_message(spec, capture->start);
	return true;
}

static bool samples_kernel(const struct capture_spec *spec)
{
	for (uint32_t i = 0; i < spec->event_count; i++) {
		if (!spec->events[i].exclude_kernel)
			return !spec->counting;
	}
	return false;
}

static bool build_pipeline(struct capture *capture, struct error *err)
{
	const struct capture_host *host = &capture->host;
	const struct capture_spec *spec = &capture->spec;
	struct pipeline *pipeline = &capture->pipeline;
	struct file_table *files = &pipeline->files;

	pipeline->start = capture->start;
	pipeline->spec = spec;
	pipeline->events =
		(struct event_set){ host->monitor, spec, &capture->facts, &pipeline->rings };
	pipeline->selection.picks_targets = spec->per_cpu && (spec->target_kind == TARGET_TASKS ||
							      spec->target_kind == TARGET_SEARCH);
	pipeline->writer = (struct segment_writer){ host->sink, files, PERFD__SEGMENT_HEAD__INIT,
						    spec->clock, PERFD__LOSSES__INIT };
	pipeline->writer.is_ageless = host->pipeline != NULL;
	*files = (struct file_table){ host->monitor, .processes = &pipeline->tracker.table,
				      .now = monotonic_ns() };
	tracker_init(&pipeline->tracker, files, spec);
	if (!(files->opener =
		      job_queue_new(host->base, "perfd-opener", on_jobs_done, capture, err)) ||
	    !(files->loader =
		      job_queue_new(host->base, "perfd-loader", on_jobs_done, capture, err)))
		return false;
	if (spec->counting)
		return true;
	pipeline->sampler = (struct sampler){ spec, capture->start->unwinder, &pipeline->tracker,
					      &pipeline->writer, &pipeline->kernel };
	sampler_init(&pipeline->sampler);
	pipeline->tracker.jit = jit_new(host->base, files, host->sink,
					spec->clock == CLOCK_PERF ? CLOCK_MONOTONIC : spec->clock);
	if (samples_kernel(spec))
		kernel_space_load(&pipeline->kernel, files, &capture->facts);
	return rings_open(&pipeline->rings, host->monitor, spec, &capture->facts, host->base,
			  on_ring, capture, err);
}

static void begin_stream(struct capture *capture)
{
	const struct kernel_space *kernel = &capture->pipeline.kernel;
	Perfd__SegmentHead *head = &capture->pipeline.writer.head;
	struct device_facts *facts = &capture->facts;

	if (getrandom(capture->id, sizeof capture->id, GRND_NONBLOCK) < 0)
		memcpy(capture->id, (uint64_t[]){ monotonic_ns(), clock_ns(CLOCK_REALTIME) },
		       sizeof capture->id);
	capture->pipeline.writer.seed = hash_bytes(capture->id, sizeof capture->id);
capture->kernel = (Perfd__Kernel)PERFD__KERNEL__INIT;
	capture->kernel.release = facts->kernel_release;
	capture->kernel.build_id =
		(ProtobufCBinaryData){ kernel->build_id.size, (uint8_t *)kernel->build_id.bytes };
	capture->kernel.text_address = kernel->text_address;
	head->capture_id = (ProtobufCBinaryData){ sizeof capture->id, capture->id };
	head->boot_id = facts->boot_id;
	head->clock = capture->start->clock;
	head->events = capture->start->events;
	head->n_events = capture->start->n_events;
	head->call_graph = capture->start->call_graph;
	head->unwinder = capture->start->unwinder;
	head->stack_size = capture->spec.stack_size;
	head->register_mask = capture->pipeline.sampler.layouts[0].register_mask;
	head->arch = (Perfd__Arch)facts->arch;
	head->hostname = facts->hostname;
	head->cpu_count = facts->cpu_count;
	head->kernel = &capture->kernel;
	segment_writer_begin(&capture->pipeline.writer);
}

static bool attach(struct capture *capture, struct error *err)
{
	struct pipeline *pipeline = &capture->pipeline;
	const struct capture_host *host = &capture->host;
	size_t taken;

	pipeline->files.descriptors_max = 16;
	if (!attacher_attach(&capture->attacher, err))
		return false;
	if (event_set_has_room(&pipeline->events, 0, &taken))
		pipeline->files.descriptors_max += (size_t)MIN(
			(capture->facts.descriptor_limit - taken) / 2, FILE_DESCRIPTORS_MAX);
	return capture->spec.target_kind != TARGET_COMMAND ||
	       command_output_open(&capture->output, host->base, host->monitor, host->sink, err);
}

static bool go_live(struct capture *capture, struct error *err)
{
	const struct capture_spec *spec = &capture->spec;

	if (!spec->counting)
		begin_stream(capture);
	if (spec->enable_on_exec)
		capture->sampling = capture->pipeline.events.enabled = true;
	else
		set_sampling(capture, !capture->start->paused);
	capture->started_at = capture->kept_up_at = capture->modules_read_at = monotonic_ns();
	capture->urgent_ticks = URGENT_TICKS_AT_START;
	capture->watch =
		(struct target_watch){ &capture->pipeline, spec->pid_count + spec->tid_count };
	/* The loop's idea of now is from before the attach. */
	event_base_update_cache_time(capture->host.base);
	timer_set(capture->tick, tick_interval(capture));
	if (capture->start->duration_ns)
		timer_set(capture->deadline, capture->start->duration_ns);
	return spec->target_kind != TARGET_COMMAND ||
	       monitor_ask(capture->host.monitor, &(struct monitor_request){ CALL_RELEASE_COMMAND },
			   NULL, 0, err);
}

struct capture *capture_start(const struct capture_host *host, uint32_t request_id,
			      const Perfd__Start *start, struct error *err)
{
	struct capture *capture = NEW(struct capture);

	capture->host = *host;
	if (host->pipeline)
		*host->pipeline = &capture->pipeline;
	capture->start = clone_start(start);
	capture->end = (Perfd__End)PERFD__END__INIT;
	capture->attacher.pipeline = capture->sleepers.pipeline = &capture->pipeline;
	capture->fetch_server =
		(struct fetch_server){ &capture->pipeline.files, host->sink, .kallsyms = -1 };
	capture->tick = timer_new(host->base, on_tick, capture);
	capture->deadline = timer_new(host->base, on_deadline, capture);
	if (!settle_with_monitor(capture, err) || !build_pipeline(capture, err) ||
	    !attach(capture, err) || !go_live(capture, err)) {
		capture_free(capture);
		return NULL;
	}
	send_state(capture, request_id);
	return capture;
}

void capture_set_sampling(struct capture *capture, uint32_t request_id, bool sampling)
{
	if (capture->phase == PHASE_RUNNING)
		set_sampling(capture, sampling);
	send_state(capture, request_id);
}

void capture_stop(struct capture *capture, uint32_t request_id)
{
	if (capture->phase == PHASE_ENDED) {
		send_state(capture, request_id);
		return;
	}
	capture->stop_request = request_id;
	begin_end(capture, PERFD__END__REASON__REASON_STOPPED);
}

bool capture_fetch(struct capture *capture, uint32_t request_id, const Perfd__Fetch *fetch,
		   struct error *err)
{
	return fetch_server_start(&capture->fetch_server, request_id, fetch, err);
}

bool capture_send_counts(struct capture *capture, uint32_t request_id, struct error *err)
{
	if (!capture->spec.counting)
		return error_code(err, EINVAL, "this capture samples, and has no counts");

	Perfd__Counts *counts =
		counts_read(&capture->pipeline, monotonic_ns() - capture->started_at);

	SINK_SEND(capture->host.sink, request_id, COUNTS, counts, counts);
	wire_free(counts);
	return true;
}

bool capture_is_running(const struct capture *capture)
{
	return capture->phase == PHASE_RUNNING;
}

void capture_take_rates(struct capture *capture, const struct capture_spec *spec)
{
	for (uint32_t i = 0; i < capture->spec.event_count; i++) {
		Perfd__Event *stated = capture->start->events[i];

		stated->frequency = capture->spec.events[i].frequency = spec->events[i].frequency;
		stated->period = capture->spec.events[i].period = spec->events[i].period;
	}
}

bool capture_is_busy(const struct capture *capture)
{
	return fetch_server_is_busy(&capture->fetch_server) ||
	       (capture->phase == PHASE_ENDING && capture->stop_request);
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;

	struct file_table *files = &capture->pipeline.files;

	job_queue_stop(files->loader);
	job_queue_free(files->opener);
	job_queue_free(files->loader);
	timer_free(capture->tick);
	timer_free(capture->deadline);
	command_output_deinit(&capture->output);
	fetch_server_deinit(&capture->fetch_server);
	sleepers_deinit(&capture->sleepers);
	attacher_deinit(&capture->attacher);
	pipeline_deinit(&capture->pipeline);
	wire_free(capture->start);
	free(capture);
}

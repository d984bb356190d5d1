#include "daemon/worker/target_watch.h"

#include "common/base/clock.h"

#define INTERVAL_NS (2 * NS_PER_SECOND)
#define URGENT_INTERVAL_NS (4 * NS_PER_MS)
/* A process's exit record comes a little before /proc shows it. */
#define URGENT_FOR_NS (300 * NS_PER_MS)

struct check_job {
	struct job job;
	struct target_watch *watch;
	struct monitor_client *monitor;
	size_t sampled; /* Before asking, so that an exit in between is not taken for a detach. */
	bool has_run;
	bool answered;
	struct monitor_answer answer;
};

static bool is_sampled(struct thread *thread)
{
	return thread && !thread_state(thread)->has_exited;
}

/* The targets that have not exited, as far as records tell. */
static size_t count_sampled(const struct pipeline *pipeline)
{
	const struct process_table *table = &pipeline->tracker.table;
	const struct capture_spec *spec = pipeline->spec;
	size_t sampled = 0;

	for (uint32_t i = 0; i < spec->tid_count; i++)
		sampled += is_sampled(process_table_find_thread(table, spec->tids[i]));
	for (uint32_t i = 0; i < spec->pid_count; i++) {
		const struct process *process = process_table_find(table, spec->pids[i]);
		struct thread *thread = process ? process->threads : NULL;

		while (thread && !is_sampled(thread))
			thread = thread->next;
		sampled += thread != NULL;
	}
	return sampled;
}

static void run_check(struct job *job)
{
	struct check_job *check = CONTAINER_OF(job, struct check_job, job);

	check->has_run = true;
	check->answered =
		monitor_call(check->monitor, &(struct monitor_request){ CALL_CHECK_TARGETS },
			     &check->answer, NULL);
}

static void finish_check(struct job *job)
{
	AUTO_FREE struct check_job *check = CONTAINER_OF(job, struct check_job, job);
	struct target_watch *watch = check->watch;
	const struct capture_spec *spec = watch->pipeline->spec;
	uint64_t living = check->answer.value[0];

	watch->is_asking = false;
	watch->monitor_has_gone = check->has_run && !check->answered;
	watch->have_exited = check->answered && !living;
	watch->command_exit_code = (uint32_t)check->answer.value[1];
	monitor_answer_deinit(&check->answer);
	if (check->sampled >= living || spec->per_cpu || spec->counting || watch->told_of_detach ||
	    target_watch_is_urgent(watch, watch->asked_at))
		return;
	watch->told_of_detach = true;
	sink_send_notice(watch->pipeline->writer.sink,
			 "a target is no longer sampled: the kernel detaches events from a process "
			 "that execs a setuid program; attach to it again, or use -a");
}

bool target_watch_is_urgent(const struct target_watch *watch, uint64_t now)
{
	return watch->hinted_at && now < watch->hinted_at + URGENT_FOR_NS;
}

void target_watch_poll(struct target_watch *watch, uint64_t now)
{
	struct pipeline *pipeline = watch->pipeline;
	const struct capture_spec *spec = pipeline->spec;
	bool saw_exit = pipeline->saw_exit;

	pipeline->saw_exit = false;
	if (spec->target_kind != TARGET_TASKS && spec->target_kind != TARGET_COMMAND)
		return;
	if (saw_exit && count_sampled(pipeline) < watch->sampled) {
		watch->sampled = count_sampled(pipeline);
		watch->hinted_at = now;
	}

	bool is_urgent = spec->counting || target_watch_is_urgent(watch, now);
	bool follows_hint = target_watch_is_urgent(watch, watch->asked_at);

	if (watch->is_asking ||
	    now - watch->asked_at < (is_urgent || follows_hint ? URGENT_INTERVAL_NS : INTERVAL_NS))
		return;

	struct check_job check = {
		{ run_check, finish_check }, watch, pipeline->files.monitor, count_sampled(pipeline)
	};

	watch->is_asking = true;
	watch->asked_at = now;
	job_queue_submit(pipeline->files.opener, xmemdup(&check, sizeof check));
}

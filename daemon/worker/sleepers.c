#include "daemon/worker/sleepers.h"

#include <errno.h>

#define STACKS_MEMORY_MAX (32 * MIB)

enum sleep_state {
	SLEEP_UNKNOWN, /* Running or runnable. */
	SLEEP_BLOCKED, /* Where, is known. */
	SLEEP_UNPLACED, /* It has woken since the start, or the kernel will not say where it is. */
	SLEEP_NONE,
};

struct sleeper {
	uint32_t pid;
	uint32_t tid;
	enum sleep_state state;
	uint64_t sp;
	uint64_t pc;
	struct bytes stack;
};

struct sleep_survey {
	struct job job;
	struct sleepers *sleepers;
	struct monitor_client *monitor;
	VEC(struct sleeper) threads;
	bool is_read;
	bool is_checked;
	bool is_abandoned;
	size_t added;
};

/* The text is "running", or ends in the stack pointer and the instruction pointer. */
static enum sleep_state read_position(struct monitor_client *monitor, struct sleeper *sleeper)
{
	struct monitor_request request = { CALL_READ_SYSCALL, .pid = sleeper->pid,
					   .tid = sleeper->tid };
	const char *last[2] = { NULL, NULL };
	struct error err;
	MONITOR_ANSWER(answer);

	if (!monitor_call(monitor, &request, &answer, &err))
		return err.code == EPERM || err.code == EACCES ? SLEEP_UNPLACED : SLEEP_UNKNOWN;
	for (char *rest = bytes_string(&answer.data), *word; (word = text_next_word(&rest, " "));) {
		last[0] = last[1];
		last[1] = word;
	}
	return last[0] && parse_u64(last[0], 0, &sleeper->sp) &&
			       parse_u64(last[1], 0, &sleeper->pc) && sleeper->pc ?
		       SLEEP_BLOCKED :
		       SLEEP_UNKNOWN;
}

static void run_survey(struct job *job)
{
	struct sleep_survey *survey = CONTAINER_OF(job, struct sleep_survey, job);
	size_t memory = 0;

	VEC_FOR_EACH (sleeper, &survey->threads) {
		sleeper->state = read_position(survey->monitor, sleeper);
		if (sleeper->state == SLEEP_BLOCKED && memory < STACKS_MEMORY_MAX)
			monitor_read_memory(survey->monitor, sleeper->pid, sleeper->sp,
					    STACK_COPY_MAX, &sleeper->stack);
		memory += sleeper->stack.size;
	}
}

static void free_survey(struct sleep_survey *survey)
{
	struct sleepers *sleepers = survey->sleepers;

	VEC_FOR_EACH (listed, &sleepers->surveys) {
		if (*listed == survey)
			*listed = sleepers->surveys.items[--sleepers->surveys.count];
	}
	VEC_FOR_EACH (sleeper, &survey->threads)
		bytes_deinit(&sleeper->stack);
	vec_deinit(&survey->threads);
	free(survey);
}

static void finish_survey(struct job *job)
{
	struct sleep_survey *survey = CONTAINER_OF(job, struct sleep_survey, job);

	survey->is_read = true;
	if (survey->is_abandoned)
		free_survey(survey);
}

/* A thread that has run since the start was not read as it slept then. Its first record tells. */
static void check_against_records(struct sleep_survey *survey, const struct item *later)
{
	struct map unchecked = { 0 };

	VEC_FOR_EACH (sleeper, &survey->threads)
		map_put(&unchecked, sleeper->tid, sleeper);
	for (; later && !later->step; later = later->next) {
		const struct record *record = &later->record;
		bool is_switch = later->slot == EVENT_SWITCHES;
		struct sleeper *sleeper = is_switch || record->header.type == RECORD_SAMPLE ?
						  map_remove(&unchecked, record->tid) :
						  NULL;

		if (sleeper)
			sleeper->state = is_switch && !(record->header.misc & MISC_SWITCH_OUT) ?
						 SLEEP_UNPLACED :
						 SLEEP_NONE;
	}
	map_deinit(&unchecked);
	survey->is_checked = true;
}

static uint32_t off_cpu_event(const Perfd__Start *start)
{
	uint32_t index = 0;

	while (start->events[index]->role != PERFD__EVENT__ROLE__ROLE_OFF_CPU)
		index++;
	return index;
}

static bool is_64_bit(const struct process *process)
{
	size_t count = process->space.mappings.count;

	return !count || process->space.mappings.items[count - 1].start > UINT32_MAX;
}

static bool add_sleeper(struct pipeline *pipeline, const struct sleeper *sleeper,
			const struct item *step, bool must_succeed)
{
	struct thread *thread = process_table_find_thread(&pipeline->tracker.table, sleeper->tid);
	enum arch arch = (enum arch)pipeline->spec->arch;
	struct unwind_registers registers;

	if (!thread || (sleeper->state != SLEEP_BLOCKED && sleeper->state != SLEEP_UNPLACED))
		return true;

	enum verdict verdict =
		selection_judge(&pipeline->selection, &pipeline->tracker, thread, must_succeed);
	struct record record = { { RECORD_SAMPLE, MISC_USER },
				 sleeper->pid,
				 sleeper->tid,
				 .time = step->record.time,
				 .sample = { .period = 1 } };
	struct sample sample = { &record, off_cpu_event(pipeline->start), thread, step->round };

	if (verdict != VERDICT_KEEP)
		return verdict == VERDICT_DROP;
	if (sleeper->state == SLEEP_BLOCKED) {
		unwind_registers_from_pc_sp(&registers,
					    is_64_bit(thread->process) ? arch : arch_32_bit(arch),
					    sleeper->pc, sleeper->sp);
		record.sample.stack = bytes_cursor(&sleeper->stack);
		sample.registers = &registers;
	}
	if (!pipeline_add_sample(pipeline, &sample, must_succeed))
		return false;
	pipeline_add_switch(pipeline, thread, record.time,
			    PERFD__ROW_KIND__ROW_KIND_SWITCH_OUT_BLOCKED);
	return true;
}

static bool add_sleepers(void *context, const struct item *step, bool must_succeed)
{
	struct sleep_survey *survey = context;
	struct pipeline *pipeline = survey->sleepers->pipeline;

	if (!survey->is_read) {
		survey->is_abandoned = must_succeed;
		return must_succeed;
	}
	if (!survey->is_checked)
		check_against_records(survey, step->next);
	for (; survey->added < survey->threads.count; survey->added++) {
		if (!add_sleeper(pipeline, &survey->threads.items[survey->added], step,
				 must_succeed))
			return false;
	}
	free_survey(survey);
	return true;
}

void sleepers_begin(struct sleepers *sleepers, uint64_t time)
{
	struct pipeline *pipeline = sleepers->pipeline;
	struct sleep_survey *survey = NEW(struct sleep_survey);

	*survey = (struct sleep_survey){ { run_survey, finish_survey },
					 sleepers,
					 pipeline->files.monitor };
	MAP_FOR_EACH (slot, &pipeline->tracker.table.threads) {
		struct thread *thread = slot->value;
		const struct thread_state *state = thread_state(thread);

		if (!state->has_exited &&
		    (state->is_target || process_state(thread->process)->is_target))
			vec_push(&survey->threads,
				 (struct sleeper){ thread->process->pid, thread->tid });
	}
	vec_push(&sleepers->surveys, survey);
	job_queue_submit(pipeline->files.opener, &survey->job);
	pipeline_add_step(pipeline, time, add_sleepers, survey);
}

static bool end_sleeps(void *context, const struct item *step, bool must_succeed)
{
	struct pipeline *pipeline = context;

	MAP_FOR_EACH (slot, &pipeline->tracker.table.threads) {
		const struct thread_state *state = thread_state(slot->value);

		if (state->is_off_cpu && !state->has_exited)
			pipeline_add_switch(pipeline, slot->value,
					    MAX(step->record.time, pipeline->writer.last_time),
					    PERFD__ROW_KIND__ROW_KIND_SWITCH_IN);
	}
	return true;
}

void sleepers_end(struct sleepers *sleepers, uint64_t time)
{
	pipeline_add_step(sleepers->pipeline, time, end_sleeps, sleepers->pipeline);
}

void sleepers_deinit(struct sleepers *sleepers)
{
	while (sleepers->surveys.count)
		free_survey(sleepers->surveys.items[0]);
	vec_deinit(&sleepers->surveys);
}

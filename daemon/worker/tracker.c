#include "daemon/worker/tracker.h"

#include "common/base/clock.h"
#include "daemon/worker/deep_stack.h"
#include "daemon/worker/proc_maps.h"

#define KEEP_EXITED_NS NS_PER_SECOND
#define SURVEY_INTERVAL_NS NS_PER_SECOND

static void free_process_state(void *extra)
{
	struct process_state *state = extra;

	free(state->program);
	free(state->cgroup);
	free(state);
}

static void free_thread_state(void *extra)
{
	struct thread_state *state = extra;

	map_deinit(&state->sources);
	vec_deinit(&state->counters);
	deep_stack_free(state->deep);
	free(state);
}

void tracker_init(struct tracker *tracker, struct file_table *files,
		  const struct capture_spec *spec)
{
	*tracker = (struct tracker){ .table = { .free_process_extra = free_process_state,
						.free_thread_extra = free_thread_state },
				     .files = files,
				     .spec = spec };
}

void tracker_deinit(struct tracker *tracker)
{
	process_table_deinit(&tracker->table);
	vec_deinit(&tracker->exited);
}

/* Whatever was made of a thread's names must be made again. */
static void note_renamed(struct thread *thread)
{
	thread_state(thread)->stated_in = 0;
	thread_state(thread)->filter_verdict = VERDICT_UNKNOWN;
}

static void note_process_changed(struct process *process)
{
	process_state(process)->name_verdict = VERDICT_UNKNOWN;
	for (struct thread *thread = process->threads; thread; thread = thread->next)
		note_renamed(thread);
}

static void inherit_process(struct process_state *child, struct process *parent_process)
{
	const struct process_state *parent = process_state(parent_process);

	child->maps_known = parent->maps_known;
	child->maps_suspect = parent->maps_suspect;
	child->ancestor = parent->ancestor ? parent->ancestor : parent_process->pid;
	child->ancestor_generation =
		parent->ancestor ? parent->ancestor_generation : parent_process->generation;
}

static void apply_fork(struct tracker *tracker, const struct record *record)
{
	struct process_table *table = &tracker->table;
	struct thread *creator =
		process_table_thread(table, record->parent.pid, record->parent.tid);
	struct thread *earlier = process_table_find_thread(table, record->tid);
	bool is_followed = tracker->spec->inherit && (thread_state(creator)->is_target ||
						      process_state(creator->process)->is_target);

	if (record->tid == record->parent.tid ||
	    (record->pid == record->parent.pid) == (record->pid == record->tid))
		return;
	if (earlier && thread_state(earlier)->has_exited)
		process_table_remove_thread(table, earlier);

	struct thread *thread = process_table_fork(table, record->pid, record->tid,
						   record->parent.pid, record->parent.tid);

	thread_state(thread)->is_target |= is_followed;
	if (record->pid != record->parent.pid) {
		inherit_process(process_state(thread->process), creator->process);
		process_state(thread->process)->is_target = is_followed;
	}
}

static void apply_comm(struct tracker *tracker, const struct record *record)
{
	struct thread *thread = process_table_thread(&tracker->table, record->pid, record->tid);
	struct process_state *state = process_state(thread->process);

	if (record->header.misc & MISC_COMM_EXEC) {
		/* An exec from another thread makes that one the main thread. */
		thread_state(thread)->has_exited = false;
		process_table_exec(&tracker->table, thread->process);
		state->maps_known = state->is_in_exec = true;
		state->maps_suspect = false;
		state->ancestor = 0;
	}
	thread_rename(thread, record->comm);
	note_renamed(thread);
	if (record->tid == record->pid) {
		state->facts_known = false;
		state->renames++;
		state->looks_since_rename = 0;
		note_process_changed(thread->process);
	}
}

void tracker_note_exit(struct tracker *tracker, struct thread *thread)
{
	struct thread_state *state = thread_state(thread);

	if (state->has_exited)
		return;
	state->has_exited = true;
	state->exited_at = monotonic_ns();
	vec_push(&tracker->exited, thread->tid);
}

static void apply_mapping(struct tracker *tracker, struct process *process, struct code_file *file,
			  const struct mmap_record *mapping)
{
	address_space_add(&process->space, file_mapping(file, mapping));
	if (tracker->jit)
		jit_note_mapping(tracker->jit, process, file);
}

void tracker_apply(struct tracker *tracker, const struct record *record, struct code_file *file)
{
	struct process_table *table = &tracker->table;

	switch (record->header.type) {
	case RECORD_FORK:
		apply_fork(tracker, record);
		break;
	case RECORD_COMM:
		apply_comm(tracker, record);
		break;
	case RECORD_EXIT:
		tracker_note_exit(tracker, process_table_thread(table, record->pid, record->tid));
		break;
	case RECORD_MMAP2:
		apply_mapping(tracker,
			      process_table_thread(table, record->pid, record->tid)->process, file,
			      &record->mmap);
		break;
	default:
		break;
	}
}

void tracker_note_lost_records(struct tracker *tracker)
{
	MAP_FOR_EACH (slot, &tracker->table.processes) {
		struct process_state *state = process_state(slot->value);

		state->maps_known = state->facts_known = false;
		state->maps_suspect = state->threads_suspect = true;
		state->ancestor = 0;
	}
	tracker->has_suspects = true;
}

/* A process whose exit was lost is never sampled again, so nothing else would ask after it. */
static void survey_suspects(struct tracker *tracker)
{
	tracker->has_suspects = false;
	MAP_FOR_EACH (slot, &tracker->table.processes) {
		if (process_state(slot->value)->threads_suspect)
			tracker_knows(tracker, slot->value, SURVEY_FACTS);
	}
}

void tracker_tidy(struct tracker *tracker)
{
	uint64_t now = monotonic_ns();
	size_t kept = 0;

	VEC_FOR_EACH (tid, &tracker->exited) {
		struct thread *thread = process_table_find_thread(&tracker->table, *tid);

		if (!thread || !thread_state(thread)->has_exited)
			continue;
		if (now - thread_state(thread)->exited_at < KEEP_EXITED_NS) {
			tracker->exited.items[kept++] = *tid;
			continue;
		}

		struct process *process = thread->process;

		process_table_remove_thread(&tracker->table, thread);
		if (!process->threads)
			process_table_remove(&tracker->table, process);
	}
	tracker->exited.count = kept;
	if (tracker->has_suspects)
		survey_suspects(tracker);
}

struct survey {
	struct job job;
	struct tracker *tracker;
	uint32_t pid;
	uint64_t generation;
	unsigned parts;
	unsigned renames;
	bool has_facts;
	struct process_facts facts;
	struct monitor_answer threads;
	struct proc_maps maps;
};

static void run_survey(struct job *job)
{
	struct survey *survey = CONTAINER_OF(job, struct survey, job);
	struct monitor_client *monitor = survey->tracker->files->monitor;
	uint32_t pid = survey->pid;

	if (survey->parts & SURVEY_MAPS)
		proc_maps_read(&survey->maps, monitor, pid);
	if (!(survey->parts & SURVEY_FACTS))
		return;
	survey->has_facts =
		monitor_ask(monitor, &(struct monitor_request){ CALL_DESCRIBE_PROCESS, .pid = pid },
			    &survey->facts, sizeof survey->facts, NULL);
	if (survey->has_facts)
		monitor_call(
			monitor,
			&(struct monitor_request){ CALL_LIST_THREADS, .index = true, .pid = pid },
			&survey->threads, NULL);
}

static void add_mappings(struct address_space *space, const struct address_space *added)
{
	VEC_FOR_EACH (mapping, &added->mappings)
		address_space_add(space, *mapping);
}

/* The survey is from later than the records so far, so it only fills their gaps. */
static void merge_maps(struct process *process, const struct address_space *surveyed)
{
	struct process_state *state = process_state(process);
	struct address_space merged = { 0 };

	add_mappings(&merged, state->maps_suspect ? &process->space : surveyed);
	add_mappings(&merged, state->maps_suspect ? surveyed : &process->space);
	address_space_deinit(&process->space);
	process->space = merged;
	state->maps_known = true;
	state->maps_suspect = false;
}

static void take_maps(struct tracker *tracker, struct process *process,
		      const struct proc_maps *maps)
{
	AUTO(address_space_deinit) struct address_space surveyed = { 0 };

	VEC_FOR_EACH (mapping, &maps->mappings) {
		struct code_file *file = file_table_acquire(tracker->files, process->pid, mapping);

		address_space_add(&surveyed, file_mapping(file, mapping));
		if (tracker->jit)
			jit_note_mapping(tracker->jit, process, file);
		mapped_object_unref(&file->code.object);
	}
	merge_maps(process, &surveyed);
	process_state(process)->surveyed_at = monotonic_ns();
}

static void take_facts(struct tracker *tracker, struct process *process,
		       const struct survey *survey)
{
	struct process_state *state = process_state(process);
	struct cursor threads = bytes_cursor(&survey->threads.data);
	struct thread_facts listed;

	bool overrules = state->threads_suspect;

	state->facts_known = true;
	state->threads_suspect = false;
	for (struct thread *thread = process->threads; overrules && thread; thread = thread->next)
		tracker_note_exit(tracker, thread);
	if (!survey->has_facts)
		return;
	state->uid = survey->facts.uid;
	state->inner_pid = survey->facts.inner_pid;
	free(state->program);
	state->program = xstrdup(survey->facts.program);
	free(state->cgroup);
	state->cgroup = xstrdup(survey->facts.cgroup);
	while (cursor_copy(&threads, &listed, sizeof listed)) {
		struct thread *thread =
			process_table_thread(&tracker->table, process->pid, listed.tid);

		if (overrules)
			thread_state(thread)->has_exited = false;
		if (overrules || !*thread->name)
			thread_rename(thread, listed.name);
	}
	note_process_changed(process);
}

static void finish_survey(struct job *job)
{
	AUTO_FREE struct survey *survey = CONTAINER_OF(job, struct survey, job);
	struct process *process = process_table_find(&survey->tracker->table, survey->pid);

	if (process)
		process_state(process)->surveying = false;
	if (process && process->generation == survey->generation) {
		if (survey->parts & SURVEY_MAPS)
			take_maps(survey->tracker, process, &survey->maps);
		if ((survey->parts & SURVEY_FACTS) &&
		    survey->renames == process_state(process)->renames)
			take_facts(survey->tracker, process, survey);
	}
	monitor_answer_deinit(&survey->threads);
	proc_maps_deinit(&survey->maps);
}

static struct job *survey_new(struct tracker *tracker, struct process *process, unsigned parts)
{
	struct survey survey = {
		{ run_survey, finish_survey }, tracker, process->pid,
		process->generation,	       parts,	process_state(process)->renames
	};

	process_state(process)->surveying = true;
	return xmemdup(&survey, sizeof survey);
}

static void survey_later(struct tracker *tracker, struct process *process, unsigned parts)
{
	if (!process_state(process)->surveying)
		job_queue_submit(tracker->files->opener, survey_new(tracker, process, parts));
}

/* By the time of a survey, a child's own maps may be those of the program that it went on to. */
static bool inherit_maps(struct tracker *tracker, struct process *process)
{
	struct process_state *state = process_state(process);
	struct process *ancestor = process_table_find(&tracker->table, state->ancestor);

	if (ancestor && ancestor->generation == state->ancestor_generation) {
		if (!process_state(ancestor)->maps_known) {
			survey_later(tracker, ancestor, SURVEY_MAPS);
			return false;
		}
		if (ancestor->space.mappings.count)
			merge_maps(process, &ancestor->space);
	}
	state->ancestor = 0;
	return true;
}

bool tracker_knows(struct tracker *tracker, struct process *process, unsigned parts)
{
	struct process_state *state = process_state(process);

	if ((parts & SURVEY_MAPS) && !state->maps_known && state->ancestor &&
	    !inherit_maps(tracker, process))
		return false;
	parts &= (state->facts_known ? 0 : SURVEY_FACTS) | (state->maps_known ? 0 : SURVEY_MAPS);
	if (parts)
		survey_later(tracker, process, parts);
	return !parts;
}

void tracker_survey_now(struct tracker *tracker, struct process *process)
{
	struct job *job = survey_new(tracker, process, SURVEY_FACTS | SURVEY_MAPS);

	job->run(job);
	job->done(job);
	VEC_FOR_EACH (mapping, &process->space.mappings)
		file_table_open_early(tracker->files, mapping_code(mapping)->file);
}

bool tracker_doubt_maps(struct tracker *tracker, struct process *process)
{
	struct process_state *state = process_state(process);

	if (monotonic_ns() - state->surveyed_at < SURVEY_INTERVAL_NS)
		return false;
	state->maps_known = false;
	state->ancestor = 0;
	survey_later(tracker, process, SURVEY_MAPS);
	return true;
}

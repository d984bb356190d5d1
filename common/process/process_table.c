#include "common/process/process_table.h"

static void set_name(char **field, const char *name)
{
	char *copy = xstrdup(name);

	free(*field);
	*field = copy;
}

void thread_rename(struct thread *thread, const char *name)
{
	set_name(&thread->name, name);
	if (thread->tid == thread->process->pid)
		set_name(&thread->process->name, thread->name);
}

struct process *process_table_process(struct process_table *table, uint32_t pid)
{
	struct process *process = process_table_find(table, pid);

	if (!process) {
		process = NEW(struct process);
		process->pid = pid;
		process->generation = ++table->last_generation;
		process->name = xstrdup("");
		map_put(&table->processes, pid, process);
	}
	return process;
}

struct thread *process_table_thread(struct process_table *table, uint32_t pid, uint32_t tid)
{
	struct thread *thread = process_table_find_thread(table, tid);

	if (LIKELY(thread && thread->process->pid == pid))
		return thread;
	if (thread)
		process_table_remove_thread(table, thread);

	struct process *process = process_table_process(table, pid);

	thread = NEW(struct thread);
	thread->tid = tid;
	thread->name = xstrdup("");
	thread->process = process;
	thread->next = process->threads;
	if (thread->next)
		thread->next->previous = thread;
	process->threads = thread;
	map_put(&table->threads, tid, thread);
	return thread;
}

struct thread *process_table_fork(struct process_table *table, uint32_t pid, uint32_t tid,
				  uint32_t parent_pid, uint32_t parent_tid)
{
	struct process *earlier = pid == parent_pid ? NULL : process_table_find(table, pid);

	if (earlier)
		process_table_remove(table, earlier);

	struct thread *thread = process_table_thread(table, pid, tid);
	const struct thread *parent_thread = process_table_find_thread(table, parent_tid);
	const struct process *parent = process_table_find(table, parent_pid);

	if (parent_thread)
		thread_rename(thread, parent_thread->name);
	if (parent && pid != parent_pid)
		address_space_copy(&thread->process->space, &parent->space);
	return thread;
}

void process_table_exec(struct process_table *table, struct process *process)
{
	for (struct thread *thread = process->threads, *next; thread; thread = next) {
		next = thread->next;
		if (thread->tid != process->pid)
			process_table_remove_thread(table, thread);
	}
	address_space_deinit(&process->space);
	process->generation = ++table->last_generation;
}

void process_table_remove_thread(struct process_table *table, struct thread *thread)
{
	if (thread->extra && table->free_thread_extra)
		table->free_thread_extra(thread->extra);
	if (thread->next)
		thread->next->previous = thread->previous;
	if (thread->previous)
		thread->previous->next = thread->next;
	else
		thread->process->threads = thread->next;
	map_remove(&table->threads, thread->tid);
	free(thread->name);
	free(thread);
}

static void free_process(struct process_table *table, struct process *process)
{
	for (struct thread *thread = process->threads, *next; thread; thread = next) {
		next = thread->next;
		process_table_remove_thread(table, thread);
	}
	if (process->extra && table->free_process_extra)
		table->free_process_extra(process->extra);
	address_space_deinit(&process->space);
	free(process->name);
	free(process);
}

void process_table_remove(struct process_table *table, struct process *process)
{
	map_remove(&table->processes, process->pid);
	free_process(table, process);
}

void process_table_deinit(struct process_table *table)
{
	MAP_FOR_EACH (slot, &table->processes)
		free_process(table, slot->value);
	map_deinit(&table->processes);
	map_deinit(&table->threads);
}

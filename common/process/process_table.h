/*
 * Processes, their threads and their address spaces, as fork, exec, mmap and exit change them.
 * The daemon follows the kernel's records with it, and the client replays a file's.
 */
#pragma once

#include "common/base/map.h"
#include "common/process/address_space.h"

struct process {
	uint32_t pid;
	uint64_t generation; /* Unique in the table. It changes on exec. */
	char *name; /* That of its main thread; "" until known. */
	struct address_space space;
	struct thread *threads;
	void *extra; /* The table owner's. */
};

struct thread {
	uint32_t tid;
	char *name; /* "" until known. */
	struct process *process;
	struct thread *previous; /* Among those of its process. */
	struct thread *next;
	void *extra; /* The table owner's. */
};

/* A zeroed table is empty. It owns the processes and threads, which never move. */
struct process_table {
	struct map processes;
	struct map threads;
	uint64_t last_generation;
	/* If set, these free an `extra` that is not NULL when its process or thread goes. */
	void (*free_process_extra)(void *extra);
	void (*free_thread_extra)(void *extra);
};

static inline struct process *process_table_find(const struct process_table *table, uint32_t pid)
{
	return map_get(&table->processes, pid);
}

static inline struct thread *process_table_find_thread(const struct process_table *table,
						       uint32_t tid)
{
	return map_get(&table->threads, tid);
}

/* These two add what is not yet known. A tid that was another process's starts afresh. */
struct process *process_table_process(struct process_table *table, uint32_t pid);
struct thread *process_table_thread(struct process_table *table, uint32_t pid, uint32_t tid);

/*
 * A new thread, or with different pids a new process, which replaces any earlier one of its pid.
 * It takes its name, and a process its mappings, from the parent if that is known.
 */
struct thread *process_table_fork(struct process_table *table, uint32_t pid, uint32_t tid,
				  uint32_t parent_pid, uint32_t parent_tid);
/* Drops the mappings and all threads but the main one, and begins a new generation. */
void process_table_exec(struct process_table *table, struct process *process);
/* Removes the thread and leaves its process, even if that was the last one. */
void process_table_remove_thread(struct process_table *table, struct thread *thread);
void process_table_remove(struct process_table *table, struct process *process);
void process_table_deinit(struct process_table *table);

void thread_rename(struct thread *thread, const char *name);

/* The readings of a counting capture: differences between them, scaling, order and rates. */
#pragma once

#include "client/events/event_list.h"
#include "common/base/trie.h"

/* One event, for one thread or CPU or both if the capture keeps those apart. */
struct reading_row {
	uint32_t event;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	char *thread_name;
	uint64_t raw;
	uint64_t enabled_ns;
	uint64_t running_ns;

	/* The part of the time for which the event had a counter; `value` makes up for the rest. */
	double counted_share;
	uint64_t value;
	uint64_t thread_value; /* On all CPUs. */
	const struct reading_order *order; /* For qsort(), which takes no context. */
};

enum reading_key { BY_COUNT, BY_THREAD_COUNT, BY_CPU, BY_PID, BY_TID, BY_NAME, READING_KEY_COUNT };

struct reading_order {
	enum reading_key keys[READING_KEY_COUNT];
	size_t count;
};

/* What is kept for an event, thread and CPU from one reading to the next. */
struct reading_total {
	uint64_t raw;
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t value; /* Of its row in this reading, or 0. */
};

/* Set the first four, and zero the rest. */
struct reading {
	const struct event_list *events;
	bool follows_threads; /* The target is not the whole system or a cgroup. */
	bool by_interval; /* Each reading is of the time since the one before. */
	const char *default_name; /* Of a thread that was gone before it was named, or NULL. */

	uint64_t elapsed_ns; /* Since the start. */
	uint64_t span_ns; /* That the rows cover. */
	VEC(struct reading_row) rows;

	struct trie keys; /* Of all rows ever. */
	VEC(struct reading_total) totals; /* By key. */
};

/* Replaces the rows. The counts are not trusted. */
bool reading_update(struct reading *reading, const Perfd__Counts *counts, struct error *err);
/* By event, and then by the keys: counts fall and the others rise. */
void reading_sort(struct reading *reading, const struct reading_order *order);
void reading_deinit(struct reading *reading);

/* What makes a count meaningful, such as 2.5 "GHz". `unit` is NULL where there is nothing. */
struct reading_rate {
	double value;
	const char *unit;
	bool is_percent;
};

struct reading_rate reading_rate(const struct reading *reading, const struct reading_row *row);

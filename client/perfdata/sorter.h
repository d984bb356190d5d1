/*
 * Merges the runs of a file into one stream in time order. Records are read where they lie, so
 * nothing is queued, however far out of order the file is.
 */
#pragma once

#include "client/perfdata/contents.h"

/* A zeroed one has no records. */
struct sorter {
	const struct contents *contents;
	size_t next_run; /* The first that has not begun. */
	VEC(struct open_run *) heap;
	bool top_is_spent; /* Its record has been returned. */
	bool has_warned;
};

/* Sorts contents->runs, and borrows it. */
void sorter_init(struct sorter *sorter, struct contents *contents);
void sorter_deinit(struct sorter *sorter);
void sorter_rewind(struct sorter *sorter);

/* Returns 1 with a frame that is valid until the next call, 0 at the end, and -1 on failure. */
int sorter_next(struct sorter *sorter, const struct frame **frame, struct error *err);
/* Where the data lies that follows that frame. */
struct region sorter_trailing(const struct sorter *sorter);

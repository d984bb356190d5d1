/*
 * Leaves out each thread's short runs of samples with broken stacks, which would cut a stack chart
 * into slivers. Whether a run is short shows only later, so what follows it waits in a bounded
 * queue and stays in order. Past the bound, the undecided samples alone come late.
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/map.h"

/* Zero all but `max_gap` and `out`. */
struct gap_filter {
	uint32_t max_gap; /* The longest run to leave out. */
	struct bytes *out;
	uint64_t samples_kept;

	struct map threads; /* By tid: the run that each is in. */
	VEC(struct queued_item) queue;
	size_t queue_head;
	struct bytes queued_bytes;
	size_t queue_limit;
};

void gap_filter_deinit(struct gap_filter *filter);

/* These take the encoded form of an item. */
void gap_filter_add_sample(struct gap_filter *filter, uint32_t tid, bool whole,
			   const struct bytes *encoded);
void gap_filter_add_other(struct gap_filter *filter, const struct bytes *encoded);
/* Ends every run. */
void gap_filter_finish(struct gap_filter *filter);

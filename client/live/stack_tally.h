/*
 * Adds up the samples of an endless stream's first event, one stretch of time after another.
 * Addresses are named only when a stretch is taken, so that files can arrive meanwhile. Nothing
 * outlasts a stretch but the symbolizer, which the owner renews when it has grown.
 */
#pragma once

#include "client/live/named_stacks.h"
#include "client/record/segment_reader.h"
#include "client/symbols/symbolizer.h"

/* Either may be NULL. For the kernel and its modules, `dso` is the kernel and `file` is NULL. */
struct tally_files {
	/* Samples have fallen in this file, and the host may lack it. Once for each symbolizer. */
	bool (*want)(void *context, struct dso *dso, const Perfd__File *file, struct error *err);
	/* If it says no, the file is left unread and its code has no names in this stretch. */
	bool (*is_ready)(void *context, const struct dso *dso);
	void *context;
};

struct stack_tally;

/* Borrows the options and copies `files`. */
struct stack_tally *stack_tally_new(const struct symbol_options *symbols,
				    const struct tally_files *files, struct error *err);
/* Takes NULL. */
void stack_tally_free(struct stack_tally *tally);

bool stack_tally_head(struct stack_tally *tally, const Perfd__SegmentHead *head, struct error *err);
bool stack_tally_batch(struct stack_tally *tally, const Perfd__Batch *batch, struct error *err);
/* Samples that the device has lost since the stream began. */
uint64_t stack_tally_lost(const struct stack_tally *tally);

/* Ends the stretch, and fills a zeroed `out` with it. */
void stack_tally_take(struct stack_tally *tally, struct named_stacks *out);
/* Ends the stretch, and forgets it and the stream. */
void stack_tally_reset(struct stack_tally *tally);

struct symbolizer *stack_tally_symbolizer(const struct stack_tally *tally);
/* Between stretches, with no dso in use elsewhere: renews the symbolizer if it has grown large. */
void stack_tally_trim(struct stack_tally *tally);

/* Whether the samples of an event stand for time on the CPU. */
bool event_measures_cpu_time(const Perfd__Event *event);

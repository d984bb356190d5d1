/* The records of a perf.data file, without the samples that the user's filters leave out. */
#pragma once

#include "client/perfdata/reader.h"
#include "client/profile/options.h"

struct selection;

/* Fails for the options that change samples, as opposed to choosing among them. */
bool selection_check_options(const struct profile_options *options, struct error *err);

/* Borrows `options`, of which it ignores the inputs. */
struct selection *selection_open(const char *path, const struct profile_options *options,
				 notice_function *notice, void *context, struct error *err);
void selection_free(struct selection *selection);

/* To read all the records, or features. Rewind it before selection_next(). */
struct perfdata_reader *selection_reader(const struct selection *selection);

/* As perfdata_reader_next(). */
int selection_next(struct selection *selection, struct perfdata_entry *entry, struct error *err);
/* Once for each sample just given: takes what the filtered ones counted out of its counters. */
void selection_restate_counters(struct selection *selection, struct perfdata_entry *entry);

struct selection_counts {
	uint64_t kept;
	uint64_t filtered;
};

/* Of the samples so far, for filter_check_result(). */
struct selection_counts selection_counts(const struct selection *selection);

/*
 * The file of a recording. Records always go to a perf.data as they arrive; for another format
 * that one is temporary, and is converted at the end.
 */
#pragma once

#include "client/perfdata/writer.h"
#include "client/record/listener.h"
#include "client/record/recording_options.h"

struct recording_file {
	const struct recording_options *options;
	struct perfdata_writer *writer;
	char *temporary_path;
};

/* Makes sure that the path can be written, and leaves what is there untouched. */
bool recording_file_open(struct recording_file *file, const struct recording_options *options,
			 struct error *err);
/* Completes the file, and gives its size. */
bool recording_file_finish(struct recording_file *file, const struct capture_listener *listener,
			   uint64_t *size, struct error *err);
/* After a failure, which says where they are: the records that were written stay. */
void recording_file_keep(struct recording_file *file);
void recording_file_deinit(struct recording_file *file);

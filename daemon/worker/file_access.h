/* Opens and identifies code files through the monitor. These wait, and belong in jobs. */
#pragma once

#include "daemon/worker/code_file.h"
#include "daemon/worker/monitor_client.h"

/* `identity` is overwritten, with a problem if need be. Reads only what never changes in `file`. */
void file_identify(struct monitor_client *monitor, const struct code_file *file,
		   struct file_origin origin, struct file_identity *identity);
void file_identity_deinit(struct file_identity *identity);

/* Whether the open file is still what was identified. It may have been rewritten in place. */
bool file_is_unchanged(const struct file_identity *identity, int fd);

/* An identified file's bytes, for one job. */
struct file_reader {
	const struct code_file *file;
	struct file_origin origin;
	struct elf_source source;
	bool reopened; /* The descriptor is the reader's own. */
};

/* Opens the file again if its descriptor was closed. Fails if it has changed. */
bool file_reader_open(struct file_reader *reader, struct monitor_client *monitor,
		      struct error *err);

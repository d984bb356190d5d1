/* The file that a writer fills, and when it takes the place of what was at its path. */
#pragma once

#include "client/perfdata/writer.h"

struct destination {
	char *name; /* For messages. */
	int fd; /* A regular file, to write with pwrite. */
	int stream; /* If not -1: a FIFO or a device, which gets a copy of `fd` at the finish. */
	char *unwanted; /* If set: a file that was made here, to remove unless all goes well. */
	char *final; /* If set: the name that `unwanted` gets at the finish. */
};

/* Call destination_close() even after a failure. */
bool destination_open(struct destination *to, const char *path, enum perfdata_replace replace,
		      struct error *err);
/* From here on `fd` is empty and may be written. */
bool destination_start(struct destination *to, struct error *err);
bool destination_finish(struct destination *to, struct error *err);
void destination_close(struct destination *to);

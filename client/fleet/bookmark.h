/* How far a capture's history has been pushed, in a file that one process holds at a time. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* A zeroed one is closed. */
struct bookmark {
	char *path;
	int fd;
	uint64_t until_ns; /* On the device's wall clock. 0 in a new file. */
};

/* A file of the user's state directory that is particular to these three. The caller frees it. */
char *bookmark_default_path(const char *device, const char *capture, const char *server,
			    struct error *err);

/* Makes the file, and its directories, if need be. Close the bookmark even if this fails. */
bool bookmark_open(struct bookmark *bookmark, const char *path, struct error *err);
/* Moves it even if the file cannot be written. */
bool bookmark_move(struct bookmark *bookmark, uint64_t until_ns, struct error *err);
void bookmark_close(struct bookmark *bookmark);

/*
 * Downloads files by build id from the servers in $DEBUGINFOD_URLS. libdebuginfod is loaded only
 * when it is needed: with curl behind it, it would more than double the time that perfc takes to
 * start. A zeroed client has not been used yet.
 */
#pragma once

#include "common/base/error.h"
#include "common/elf/build_id.h"

enum debuginfod_file { DEBUGINFOD_DEBUG_FILE, DEBUGINFOD_EXECUTABLE };

struct debuginfod {
	void *library;
	void *client;
	bool unreachable; /* A server did not answer, and is not waited for again. */
};

bool debuginfod_is_wanted(void);
/* The path of the file in debuginfod's own cache, which the caller frees, or NULL. */
char *debuginfod_download(struct debuginfod *debuginfod, enum debuginfod_file which,
			  const struct build_id *id, struct error *err);
void debuginfod_deinit(struct debuginfod *debuginfod);

/* Finds a dso's files on the host, and makes sure that they are of the right build. */
#pragma once

#include "client/symbols/state.h"

/* Searches the host's disks, once, and fills dso->location. */
void locate_on_host(struct dso *dso);
/* Both open the file that has a part. The second may first download it. */
bool locate_open_on_host(struct dso *dso, enum file_part part, struct binary *binary);
bool locate_open(struct dso *dso, enum file_part part, struct binary *binary);
/* Why no file has that part. */
const char *locate_why_missing(struct dso *dso);

/*
 * Opens the file in which dwz has put what several debug files share. `name` is the link to it in
 * one that lies in `directory`, which ends in a slash.
 */
bool locate_shared_dwarf(struct dso *dso, const char *directory, const char *name,
			 const struct build_id *id, struct binary *binary);

/* A file of perf's cache, ~/.debug, such as "kallsyms"; NULL without a home. Free it. */
char *locate_in_perf_cache(const struct build_id *id, const char *name);

/* The entries of a zip file (an APK) that are stored uncompressed, and so can be mapped. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"
#include "common/base/vec.h"

struct zip_entry {
	char *name;
	uint64_t offset; /* Of its data within the archive. */
	uint64_t size;
};

/* Finds the stored entry whose data covers `offset`. The caller frees entry->name. */
bool zip_find_at(int fd, uint64_t offset, struct zip_entry *entry, struct error *err);
bool zip_find_named(int fd, const char *name, struct zip_entry *entry, struct error *err);

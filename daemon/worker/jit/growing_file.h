/* Follows a perf map or a jitdump as its runtime appends to it, or writes it anew. */
#pragma once

#include "daemon/worker/jit/formats.h"

struct growing_file {
	int fd; /* -1 until it is found, and again once it has been deleted. */
	bool is_jitdump;
	struct jitdump dump;
	uint64_t offset;
	uint64_t size;
	uint64_t modified_ns; /* On the wall clock. */
	uint64_t tail_hash; /* Of the bytes just before `offset`. */
};

/* Takes the descriptor, which may be -1, and starts from the beginning. */
void growing_file_reset(struct growing_file *file, int fd);
/* Reads a bounded piece of what is new. Returns whether more is left. */
bool growing_file_read(struct growing_file *file, announcements *found);

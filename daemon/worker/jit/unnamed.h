/* The addresses in one process that had no name when they were sampled, and may get one later. */
#pragma once

#include "daemon/worker/jit/history.h"
#include "daemon/worker/sink.h"

#define JIT_UNNAMED_MAX 262144 /* In all processes together. */

/* A zeroed one is empty. */
struct jit_unnamed {
	struct map spans; /* By address, when it was first and last sampled. */
	bool is_incomplete;
};

void jit_unnamed_add(struct jit_unnamed *unnamed, struct jit_memory *memory, uint64_t address,
		     uint64_t time);
/* Sends the functions that the history now has at those addresses. */
void jit_unnamed_send(const struct jit_unnamed *unnamed, const struct jit_history *history,
		      uint32_t pid, uint64_t generation, struct sink *sink);
void jit_unnamed_deinit(struct jit_unnamed *unnamed, struct jit_memory *memory);

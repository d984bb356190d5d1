/*
 * Names the code that runtimes generate, from perf maps, jitdump files and GDB's JIT interface.
 *
 * What these announce is kept with its time, apart from the address space. A function becomes a
 * mapping only when a frame falls in it, so the thousands that are never sampled cost no mapping.
 * Nothing here waits: reading is done by jobs on the file table's loader.
 */
#pragma once

#include <time.h>

#include "daemon/worker/file_table.h"

struct jit;

/* `clock` is that of the samples. */
struct jit *jit_new(struct event_base *base, struct file_table *files, clockid_t clock);
/* After the loader has stopped and every address space has gone, and before the file table. */
void jit_free(struct jit *jit);

/* Call it for each new mapping of code. */
void jit_note_mapping(struct jit *jit, const struct process *process, const struct code_file *file);

/* Whether a frame in this mapping needs jit_resolve(). */
static inline bool jit_may_name(const struct mapping *mapping)
{
	const struct code *code = mapping_code(mapping);

	return code->symbol || code->file->kind == PERFD__FILE__KIND__KIND_ANONYMOUS ||
	       code->file->identity.is_not_elf;
}

struct jit_sample {
	uint32_t pid;
	uint64_t generation;
	enum arch arch;
	uint64_t time;
	struct address_space *space;
	bool can_wait;
};

enum jit_answer {
	JIT_SETTLED,
	JIT_REMAPPED, /* The space has changed: unwind again, and then ask again. */
	JIT_PENDING, /* Ask again when a job is done. */
};

/* Makes the mappings of these frames those that held at the sample's time. */
enum jit_answer jit_resolve(struct jit *jit, const struct jit_sample *sample,
			    const struct unwind_frame *frames, size_t depth);
/* In place of file_table_find_image(), for a mapping whose code has a symbol. */
enum unwind_code jit_find_image(struct jit *jit, const struct jit_sample *sample,
				const struct mapping *mapping, struct unwind_image **image);

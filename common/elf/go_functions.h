/*
 * The list of functions that Go's runtime keeps for itself in .gopclntab, from Go 1.18 on.
 * Stripping leaves it.
 */
#pragma once

#include "common/elf/elf_file.h"

enum go_flag { GO_FLAG_TOP_FRAME = 1, GO_FLAG_WRITES_SP = 2 };

enum go_part {
	GO_PART_NAMES,
	GO_PART_UNITS,
	GO_PART_FILES,
	GO_PART_VALUES, /* Lists of values that change with the address. */
	GO_PART_FUNCTIONS,
	GO_PARTS,
};

/* It borrows the source. */
struct go_functions {
	const struct elf_source *source;
	uint32_t magic;
	uint8_t instruction_unit;
	uint64_t count;
	uint64_t text;
	uint64_t part_offsets[GO_PARTS + 1]; /* In the file. */
	struct bytes entries;
};

struct go_function {
	uint64_t address;
	uint32_t size;
	uint32_t name; /* An offset into the names. */
	uint32_t frame_sizes; /* An offset into the values, or 0. */
	uint8_t id; /* Not 0 for those that the runtime treats specially. */
	uint8_t flags;
};

/* False if the file has no such list that can be read. Deinit it either way. */
bool go_functions_open(struct go_functions *functions, const struct elf_file *elf,
		       const struct elf_source *source);
void go_functions_deinit(struct go_functions *functions);

bool go_functions_load_part(const struct go_functions *functions, enum go_part part,
			    struct bytes *out);
/* False past the last one, and for one that is damaged. */
bool go_functions_get(const struct go_functions *functions, uint64_t index,
		      struct go_function *function);

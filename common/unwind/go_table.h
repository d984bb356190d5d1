/*
 * The frame sizes that Go's runtime keeps for itself in .gopclntab, from Go 1.18 on. Stripping
 * leaves them, and they also tell which functions begin a stack or switch to another.
 */
#pragma once

#include "common/unwind/machine.h"
#include "common/unwind/span.h"

struct go_table {
	uint8_t instruction_unit;
	span_list functions; /* The value is a position in `sizes`. */
	struct bytes sizes; /* For each function: its kind, then its frame size by address. */
};

/* Leaves the table empty if the file has none. Spans count from `base`. */
void go_table_load(struct go_table *table, const struct elf_file *elf,
		   const struct elf_source *source, uint64_t base);
void go_table_rule(const struct go_table *table, const struct machine *machine,
		   const struct span *span, uint32_t address, struct rule *rule);
void go_table_deinit(struct go_table *table);

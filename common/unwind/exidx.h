/* The unwind tables of 32-bit ARM: .ARM.exidx, and the entries of .ARM.extab that it points at. */
#pragma once

#include "common/unwind/rule.h"
#include "common/unwind/span.h"

struct exidx_table {
	struct bytes index;
	uint64_t index_address;
	struct bytes extra;
	uint64_t extra_address;
	/* Those that can be unwound. The value is the position of the entry's second word. */
	span_list functions;
};

/* Leaves the table empty if the file has none. Spans count from `base`. */
void exidx_table_load(struct exidx_table *table, const struct elf_file *elf,
		      const struct elf_source *source, uint64_t base, const span_list *code);
/* The rule holds in the body of the function, not in its prologue or epilogue. */
void exidx_table_rule(const struct exidx_table *table, const struct span *span, struct rule *rule);
void exidx_table_deinit(struct exidx_table *table);

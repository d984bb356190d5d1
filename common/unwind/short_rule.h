/*
 * A rule cut down to the stack pointer, the frame pointer and the return address. Hardly any frame
 * needs another register, so these are what is cached; they point into no image.
 */
#pragma once

#include "common/unwind/machine.h"

enum short_kind {
	/* The CFA is sp or fp plus an offset, and the return address is on the stack. */
	SHORT_FROM_SP,
	SHORT_FROM_FP,
	SHORT_LEAF, /* From sp, with the return address still in the link register. */
	SHORT_NEEDS_FULL,
	SHORT_NONE,
	SHORT_ROOT,
	SHORT_DEAD_END,
	SHORT_BAD,
};

#define SHORT_FP_SAME 0
#define SHORT_FP_LOST INT16_MIN

struct short_rule {
	/* Both count from the CFA's register. */
	int32_t cfa_offset;
	int32_t return_offset;
	int16_t fp_offset; /* From the return address's slot, or one of the above. */
	uint8_t kind;
	uint8_t flags; /* As in struct rule. */
};

struct short_rule short_rule_make(const struct machine *machine, const struct rule *rule);

/* The short rules of one image. It starts afresh when it gets too large. A zeroed one is empty. */
struct short_rule_table {
	struct short_rule_slot *slots;
	size_t capacity;
	size_t count;
};

/* Key 0 is never stored. */
const struct short_rule *short_rule_table_get(const struct short_rule_table *table, uint32_t key);
void short_rule_table_put(struct short_rule_table *table, uint32_t key, struct short_rule rule);
size_t short_rule_table_memory(const struct short_rule_table *table);
void short_rule_table_deinit(struct short_rule_table *table);

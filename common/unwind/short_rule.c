#include "common/unwind/short_rule.h"

#include "common/base/hash.h"

#define CAPACITY_MIN 16
#define CAPACITY_MAX 65536

struct short_rule_slot {
	uint32_t key;
	struct short_rule rule;
};

static bool shorten_fp(const struct machine *machine, const struct rule *rule,
		       struct short_rule *out)
{
	struct place fp = rule->row.places[machine->fp];
	int64_t offset = (int64_t)out->cfa_offset + fp.value;

	/* An epilogue's rule still names the slot, now below sp, of what it has popped. */
	if (fp.kind == PLACE_SAME ||
	    (fp.kind == PLACE_AT_CFA && out->kind != SHORT_FROM_FP && offset < 0))
		return true;
	out->fp_offset = SHORT_FP_LOST;
	if (fp.kind != PLACE_AT_CFA)
		return fp.kind == PLACE_UNDEFINED;
	offset -= out->return_offset;
	out->fp_offset = (int16_t)offset;
	return offset != SHORT_FP_SAME && offset > SHORT_FP_LOST && offset <= INT16_MAX;
}

static bool shorten(const struct machine *machine, const struct rule *rule, struct short_rule *out)
{
	const struct rule_row *row = &rule->row;
	struct place link = row->places[rule->return_register];
	enum place_kind sp = row->places[machine->sp].kind;
	bool from_sp = row->cfa.value == machine->sp;

	out->cfa_offset = out->return_offset = row->cfa_offset;
	if ((rule->flags & RULE_INTERRUPTS) || row->cfa.kind != PLACE_REGISTER ||
	    (!from_sp && row->cfa.value != machine->fp) || sp > PLACE_UNDEFINED)
		return false;
	if (link.kind == PLACE_AT_CFA) {
		out->kind = from_sp ? SHORT_FROM_SP : SHORT_FROM_FP;
		return !__builtin_add_overflow(row->cfa_offset, link.value, &out->return_offset) &&
		       (!from_sp || (out->return_offset >= 0 && out->cfa_offset > 0)) &&
		       shorten_fp(machine, rule, out);
	}
	out->kind = SHORT_LEAF;
	return link.kind == PLACE_SAME && from_sp && row->cfa_offset >= 0 &&
	       rule->return_register == machine->link && machine->link != machine->pc &&
	       shorten_fp(machine, rule, out);
}

struct short_rule short_rule_make(const struct machine *machine, const struct rule *rule)
{
	static const uint8_t kinds[] = {
		[RULE_NONE] = SHORT_NONE, [RULE_FRAME] = SHORT_NEEDS_FULL,
		[RULE_ROOT] = SHORT_ROOT, [RULE_DEAD_END] = SHORT_DEAD_END,
		[RULE_BAD] = SHORT_BAD,
	};
	struct short_rule out = { .flags = (uint8_t)rule->flags };

	if (rule->kind != RULE_FRAME || !shorten(machine, rule, &out))
		out.kind = kinds[rule->kind];
	return out;
}

static struct short_rule_slot *find_slot(const struct short_rule_table *table, uint32_t key)
{
	size_t mask = table->capacity - 1, at = (size_t)hash_u64(key) & mask;

	while (table->slots[at].key && table->slots[at].key != key)
		at = (at + 1) & mask;
	return &table->slots[at];
}

const struct short_rule *short_rule_table_get(const struct short_rule_table *table, uint32_t key)
{
	const struct short_rule_slot *slot = table->count ? find_slot(table, key) : NULL;

	return slot && slot->key ? &slot->rule : NULL;
}

static void make_room(struct short_rule_table *table)
{
	struct short_rule_table old = *table;

	table->capacity = MIN(MAX(2 * old.capacity, CAPACITY_MIN), CAPACITY_MAX);
	table->slots = xcalloc(table->capacity, sizeof *table->slots);
	if (old.capacity == CAPACITY_MAX)
		table->count = 0;
	for (size_t i = 0; table->count && i < old.capacity; i++)
		if (old.slots[i].key)
			*find_slot(table, old.slots[i].key) = old.slots[i];
	free(old.slots);
}

void short_rule_table_put(struct short_rule_table *table, uint32_t key, struct short_rule rule)
{
	if (key == 0)
		return;
	if (table->count >= table->capacity / 4 * 3)
		make_room(table);
	*find_slot(table, key) = (struct short_rule_slot){ key, rule };
	table->count++;
}

size_t short_rule_table_memory(const struct short_rule_table *table)
{
	return table->capacity * sizeof *table->slots;
}

void short_rule_table_deinit(struct short_rule_table *table)
{
	free(table->slots);
	*table = (struct short_rule_table){ 0 };
}

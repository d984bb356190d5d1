#include "common/unwind/exidx.h"

#include "common/unwind/instruction.h"

#define TABLE_LIMIT (64 * MIB)
#define CANNOT_UNWIND 1
#define COMPACT_MODEL 0x80000000u
/* A personality routine's address, a word with a count, and that many more. */
#define ENTRY_SIZE_MAX (4 * (2 + 255))
#define FRAME_SIZE_MAX (1 << 28)

enum { SP = 13, LR, PC };
enum { OP_FINISH = 0xb0, OP_POP_LOW, OP_ADD_LARGE, OP_POP_VFP_X };

static uint64_t relative_target(uint64_t address, uint32_t word)
{
	return (uint32_t)(address + (uint64_t)sign_extend(word, 31));
}

static void load_extra(struct exidx_table *table, const struct elf_file *elf,
		       const struct elf_source *source, uint64_t low, uint64_t high)
{
	const struct elf_segment *segment = elf_file_segment_at(elf, low);
	uint64_t skipped;

	if (!segment)
		return;
	skipped = low - segment->address;
	table->extra_address = low;
	elf_source_load(source, segment->file_offset + skipped,
			MIN(high - low + ENTRY_SIZE_MAX, segment->file_size - skipped), TABLE_LIMIT,
			&table->extra, NULL);
}

void exidx_table_load(struct exidx_table *table, const struct elf_file *elf,
		      const struct elf_source *source, uint64_t base, const span_list *code)
{
	const struct elf_segment *segment = elf_file_segment_of_type(elf, SEGMENT_ARM_EXIDX);
	uint64_t low = UINT64_MAX, high = 0;
	uint32_t function, action;
	struct span *open = NULL;

	if (!segment || !elf_source_load(source, segment->file_offset, segment->file_size,
					 TABLE_LIMIT, &table->index, NULL))
		return;
	table->index_address = segment->address;
	for (struct cursor c = bytes_cursor(&table->index);
	     cursor_u32(&c, &function) && cursor_u32(&c, &action);) {
		uint64_t here = segment->address + c.position - 8;
		uint32_t start =
			(uint32_t)((relative_target(here, function) & ~UINT64_C(1)) - base);
		const struct span *around = span_list_find(code, start);

		/* An entry holds until the next one. */
		if (open)
			open->end = MAX(open->start, MIN(open->end, start));
		open = NULL;
		if (!around || action == CANNOT_UNWIND)
			continue;
		vec_push(&table->functions,
			 (struct span){ start, around->end, (uint32_t)c.position - 4 });
		open = &table->functions.items[table->functions.count - 1];
		if (!(action & COMPACT_MODEL)) {
			low = MIN(low, relative_target(here + 4, action));
			high = MAX(high, relative_target(here + 4, action));
		}
	}
	span_list_sort(&table->functions);
	if (low <= high)
		load_extra(table, elf, source, low, high);
}

static void add_operations(struct bytes *operations, uint32_t word, unsigned count)
{
	while (count--)
		bytes_u8(operations, (uint8_t)(word >> 8 * count));
}

/* The operations are packed into words, from the most significant byte down. */
static bool gather_operations(const struct exidx_table *table, uint32_t position,
			      struct bytes *operations)
{
	struct cursor c = bytes_cursor(&table->index);
	uint32_t word, more = 0;

	if (!cursor_seek(&c, position) || !cursor_u32(&c, &word))
		return false;
	if (!(word & COMPACT_MODEL)) {
		uint64_t address = relative_target(table->index_address + position, word);

		c = bytes_cursor(&table->extra);
		if (!cursor_seek(&c, address - table->extra_address) || !cursor_u32(&c, &word))
			return false;
	}
	if (!(word & COMPACT_MODEL)) {
		/* The personality routines of GCC and LLVM agree on what follows them. */
		if (!cursor_u32(&c, &word))
			return false;
		more = word >> 24;
		add_operations(operations, word, 3);
	} else if (word >> 24 == 0x80) {
		add_operations(operations, word, 3);
	} else if (word >> 24 <= 0x82) {
		more = bit_field(word, 16, 8);
		add_operations(operations, word, 2);
	} else {
		return false;
	}
	for (; more && cursor_u32(&c, &word); more--)
		add_operations(operations, word, 4);
	return more == 0;
}

/* Until the end, `cfa_offset` is the virtual sp, and places count from the CFA's register. */
static bool pop(struct rule *rule, uint32_t list)
{
	for (unsigned number = 0; number <= PC; number++) {
		if (list >> number & 1) {
			rule_save(rule, number, rule->row.cfa_offset);
			rule->row.cfa_offset += 4;
		}
	}
	return list != 0;
}

static bool skip(struct rule *rule, int64_t size)
{
	if (llabs(rule->row.cfa_offset + size) > FRAME_SIZE_MAX)
		return false;
	rule->row.cfa_offset += (int32_t)size;
	return true;
}

static bool take_sp_from(struct rule *rule, unsigned number)
{
	for (unsigned i = 0; i <= PC; i++)
		if (rule->row.places[i].kind != PLACE_SAME)
			return false;
	rule->row.cfa.value = (int32_t)number;
	rule->row.cfa_offset = 0;
	return number != SP && number != PC;
}

static bool execute(struct cursor *c, uint8_t op, struct rule *rule)
{
	uint64_t large;
	uint8_t operand;

	if (op < 0x80)
		return skip(rule, (op & 0x40 ? -4 : 4) * ((op & 0x3f) + 1));
	if (op >> 4 == 0x9)
		return take_sp_from(rule, op & 15);
	if (op >> 4 == 0xa)
		return pop(rule, ((2u << (op & 7)) - 1) << 4 | (op & 8 ? 1u << LR : 0));
	if (op == OP_ADD_LARGE)
		return cursor_uleb(c, &large) && large < FRAME_SIZE_MAX &&
		       skip(rule, 0x204 + 4 * (int64_t)large);
	/* Floating-point and wMMX registers only take room. */
	if (op >> 3 == 0xb8 >> 3 || op >> 3 == 0xd0 >> 3 || (op >= 0xc0 && op <= 0xc5))
		return skip(rule, 8 * ((op & 7) + 1) + (op < 0xc0 ? 4 : 0));
	if (!cursor_u8(c, &operand))
		return false;
	if (op >> 4 == 0x8)
		return pop(rule, ((op & 15u) << 8 | operand) << 4);
	if (op == OP_POP_LOW)
		return operand < 16 && pop(rule, operand);
	if (op == OP_POP_VFP_X || op == 0xc6 || op == 0xc8 || op == 0xc9)
		return skip(rule, 8 * ((operand & 15) + 1) + (op == OP_POP_VFP_X ? 4 : 0));
	return op == 0xc7 && skip(rule, 4 * __builtin_popcount(operand));
}

void exidx_table_rule(const struct exidx_table *table, const struct span *span, struct rule *rule)
{
	AUTO(bytes_deinit) struct bytes operations = { 0 };
	bool valid = gather_operations(table, span->value, &operations);
	struct cursor c = bytes_cursor(&operations);
	struct place *places = rule->row.places;
	uint8_t op;

	rule_begin(rule, SP, 0, LR);
	while (valid && cursor_u8(&c, &op) && op != OP_FINISH)
		valid = execute(&c, op, rule);
	for (unsigned number = 0; number <= PC; number++)
		if (places[number].kind == PLACE_AT_CFA)
			places[number].value -= rule->row.cfa_offset;
	if (places[PC].kind == PLACE_AT_CFA)
		rule->return_register = PC;
	/* Only a signal trampoline restores all three. */
	if (places[SP].kind && places[LR].kind && places[PC].kind)
		rule->flags = RULE_INTERRUPTS | RULE_PLANTED;
	if (!valid)
		rule->kind = RULE_BAD;
}

void exidx_table_deinit(struct exidx_table *table)
{
	bytes_deinit(&table->index);
	bytes_deinit(&table->extra);
	vec_deinit(&table->functions);
}

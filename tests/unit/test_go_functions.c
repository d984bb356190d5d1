/* Go's list of functions, as each release and linker lays it out. */
#include "common/elf/go_functions.h"
#include "common/unwind/go_table.h"
#include "tests/unit/made_elf.h"
#include "tests/unit/unit.h"

enum layout { GO_1_18, GO_1_20, GO_1_20_MERGED, GO_1_26, LAYOUTS };
enum { C_CODE_SIZE = 16, FUNCTION_SIZE = 32 };

static void add_words(const struct made_elf *elf, struct bytes *out, size_t size,
		      const uint64_t *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		made_int(elf, out, size, values[i]);
}

#define ADD(elf, out, size, ...)                                     \
	add_words(elf, out, size, (const uint64_t[]){ __VA_ARGS__ }, \
		  ARRAY_SIZE(((const uint64_t[]){ __VA_ARGS__ })))

/* One function, "main.f", with a frame of 24 bytes. */
static void add_table(const struct made_elf *elf, struct bytes *out, enum layout layout,
		      uint64_t text)
{
	size_t word = elf->header.is_64 ? 8 : 4, names = 8 + 8 * word;

	ADD(elf, out, 4, layout == GO_1_18 ? 0xfffffff0 : 0xfffffff1);
	ADD(elf, out, 1, 0, 0, 1, word);
	ADD(elf, out, word, 1, 0, layout == GO_1_26 ? 0 : text, names, names + 8, names + 9,
	    names + 10, names + 14);
	bytes_add(out, "\0main.f", 8);
	ADD(elf, out, 1, 0, 0, 0, 2 * 25, FUNCTION_SIZE, 0);
	ADD(elf, out, 4, 0, 12, FUNCTION_SIZE, 0, 1, 0, 0, 1);
	bytes_zeros(out, layout == GO_1_18 ? 16 : 20);
	ADD(elf, out, 1, 0, GO_FLAG_WRITES_SP);
}

/* Returns the function's address. C's code comes first, as when C's linker made the file. */
static uint64_t make_program(struct made_elf *elf, enum layout layout)
{
	static const uint8_t zeros[C_CODE_SIZE + FUNCTION_SIZE];
	AUTO(bytes_deinit) struct bytes table = { 0 };
	AUTO(bytes_deinit) struct bytes module = { 0 };
	uint64_t text = made_next_address(elf) + C_CODE_SIZE;

	made_section(elf, ".text", SECTION_PROGBITS, zeros, sizeof zeros);
	made_section(elf, ".eh_frame", SECTION_PROGBITS, zeros, 4);
	made_section(elf, ".go.buildinfo", SECTION_PROGBITS, zeros, 4);
	bytes_zeros(&table, layout == GO_1_20_MERGED ? 32 : 0);
	add_table(elf, &table, layout, text);
	made_section(elf, layout == GO_1_20_MERGED ? ".data.rel.ro" : ".gopclntab",
		     SECTION_PROGBITS, table.data, table.size);
	for (int word = 0; word <= 22; word++)
		made_int(elf, &module, 0, word == 22 ? text : 0);
	if (layout == GO_1_26)
		made_section(elf, ".go.module", SECTION_PROGBITS, module.data, module.size);
	return text;
}

static void every_layout_gives_the_function(void **state)
{
	for (int form = 0; form < 2 * LAYOUTS; form++) {
		AUTO(made_elf_deinit) struct made_elf made = { .header.is_64 = form % 2 };
		uint64_t address = make_program(&made, form / 2);
		struct elf_source source = made_finish(&made);
		AUTO_ELF_FILE struct elf_file *elf = elf_file_open(&source, NULL);
		AUTO(go_functions_deinit) struct go_functions functions = { 0 };
		AUTO(bytes_deinit) struct bytes names = { 0 };
		struct go_function function;

		assert_true(go_functions_open(&functions, elf, &source));
		assert_true(go_functions_load_part(&functions, GO_PART_NAMES, &names));
		assert_true(go_functions_get(&functions, 0, &function));
		assert_int_equal(function.address, address);
		assert_int_equal(function.size, FUNCTION_SIZE);
		assert_int_equal(function.flags, GO_FLAG_WRITES_SP);
		assert_string_equal(bytes_string(&names) + function.name, "main.f");
		assert_false(go_functions_get(&functions, 1, &function));
	}
}

static unsigned with_rule, without_rule;

static void make_rules(const struct bytes *file)
{
	struct elf_source source = elf_source_from_memory(file->data, file->size);
	AUTO_ELF_FILE struct elf_file *elf = elf_file_open(&source, NULL);
	AUTO(go_table_deinit) struct go_table table = { 0 };
	struct rule rule = { RULE_NONE };

	if (!elf)
		return;
	go_table_load(&table, elf, &source, MADE_BASE);
	VEC_FOR_EACH (span, &table.functions)
		go_table_rule(&table, &machine_x86_64, span, span->start, &rule);
	++*(rule.kind == RULE_FRAME ? &with_rule : &without_rule);
}

static void damage_costs_only_rules(void **state)
{
	for (enum layout layout = GO_1_20_MERGED; layout < LAYOUTS; layout++) {
		AUTO(made_elf_deinit) struct made_elf made = { .header.is_64 = true };

		make_program(&made, layout);
		made_finish(&made);
		for_each_damage(&made.file, make_rules);
	}
	assert_true(with_rule > 1000 && without_rule > 1000);
}

UNIT_MAIN(cmocka_unit_test(every_layout_gives_the_function),
	  cmocka_unit_test(damage_costs_only_rules))

#include "client/symbols/slots.h"

/* A hostile file could list one large table thousands of times. */
#define TABLES_MAX 8

/* Slots elsewhere are variables, whose first values say little. */
static bool is_in_table(const struct elf_section *const tables[2], uint64_t address)
{
	return (tables[0] && address - tables[0]->address < tables[0]->size) ||
	       (tables[1] && address - tables[1]->address < tables[1]->size);
}

void slots_read(struct slots *slots, const struct binary *binary)
{
	const struct elf_section *const tables[] = { elf_file_section_named(binary->elf, ".got"),
						     elf_file_section_named(binary->elf,
									    ".got.plt") };
	size_t count, read = 0;
	const struct elf_section *sections = elf_file_sections(binary->elf, &count);

	slots->binary = binary;
	elf_symbols_read(&slots->imports, binary->elf, &binary->source, SECTION_DYNSYM, NULL);
	for (size_t i = 0; i < count && read < TABLES_MAX; i++)
		if (sections[i].flags & SECTION_ALLOCATED)
			read += elf_relocations_read(&slots->relocations, binary->elf,
						     &binary->source, &sections[i], NULL);
	VEC_FOR_EACH (relocation, &slots->relocations)
		if (is_in_table(tables, relocation->address))
			map_put(&slots->by_address, relocation->address, relocation);
}

struct slot_content slots_find(const struct slots *slots, uint64_t address)
{
	const struct elf_relocation *relocation = map_get(&slots->by_address, address);
	struct slot_content content = { 0 };
	struct elf_symbol import;
	uint32_t stored;

	if (!relocation)
		return content;
	if (relocation->symbol) {
		if (elf_symbols_get(&slots->imports, relocation->symbol, &import))
			content.import = import.name;
	} else if (elf_file_header(slots->binary->elf)->is_64) {
		content.address = (uint64_t)relocation->addend;
	} else if (elf_file_read_at(slots->binary->elf, &slots->binary->source, address, &stored,
				    sizeof stored, NULL)) {
		content.address = stored;
	}
	return content;
}

void slots_deinit(struct slots *slots)
{
	elf_symbols_deinit(&slots->imports);
	vec_deinit(&slots->relocations);
	map_deinit(&slots->by_address);
}

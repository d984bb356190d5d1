#include "common/elf/go_functions.h"

#include "common/elf/tables.h"

#define MAGIC_1_18 0xfffffff0u
#define MAGIC_1_20 0xfffffff1u
#define PART_LIMIT (128 * MIB)
#define SEARCH_STEP (64 * KIB)

enum { INDEX_ROW_SIZE = 8, TEXT_WORD_OF_HEADER = 2, TEXT_WORD_OF_MODULE = 22, ALIGNMENT = 8 };

struct file {
	const struct elf_file *elf;
	const struct elf_source *source;
	uint8_t word_size;
};

static bool read_start(struct cursor *c, struct go_functions *functions, uint8_t *word_size)
{
	uint16_t padding;

	return cursor_u32(c, &functions->magic) &&
	       (functions->magic == MAGIC_1_18 || functions->magic == MAGIC_1_20) &&
	       cursor_u16(c, &padding) && padding == 0 &&
	       cursor_u8(c, &functions->instruction_unit) && functions->instruction_unit &&
	       cursor_u8(c, word_size) && (*word_size == 4 || *word_size == 8);
}

static bool read_header(struct go_functions *functions, struct file *file,
			const struct elf_section *section, uint64_t position)
{
	uint8_t raw[8 + 8 * (3 + GO_PARTS)];
	struct cursor c = cursor_make(raw, sizeof raw);
	uint64_t start = section->file_offset + position, offset, previous = 0;

	if (!elf_source_read(file->source, start, raw, sizeof raw, NULL) ||
	    !read_start(&c, functions, &file->word_size) ||
	    !cursor_uint(&c, file->word_size, &functions->count) ||
	    !cursor_skip(&c, 2 * (size_t)file->word_size))
		return false;
	for (size_t part = 0; part < GO_PARTS; part++, previous = offset) {
		if (!cursor_uint(&c, file->word_size, &offset) || offset <= previous ||
		    offset > section->size - position)
			return false;
		functions->part_offsets[part] = start + offset;
	}
	functions->part_offsets[GO_PARTS] = section->file_offset + section->size;
	return true;
}

static bool search_header(struct go_functions *functions, struct file *file,
			  const struct elf_section *section, uint64_t *position)
{
	AUTO(bytes_deinit) struct bytes piece = { 0 };

	for (uint64_t start = 0; start < MIN(section->size, PART_LIMIT); start += SEARCH_STEP) {
		if (!elf_source_load(file->source, section->file_offset + start,
				     MIN(section->size - start, SEARCH_STEP), SEARCH_STEP, &piece,
				     NULL))
			return false;
		for (size_t at = 0; at < piece.size; at += ALIGNMENT) {
			struct cursor c = cursor_make(piece.data + at, piece.size - at);

			*position = start + at;
			if (read_start(&c, functions, &file->word_size) &&
			    read_header(functions, file, section, *position))
				return true;
		}
	}
	return false;
}

/* Gives the header's address. In position-independent code, C's linkers merge its section away. */
static bool find_header(struct go_functions *functions, struct file *file, uint64_t *address)
{
	const struct elf_section *section = elf_file_section_named(file->elf, ".gopclntab");
	uint64_t position = 0;

	if (!section)
		section = elf_file_section_named(file->elf, ".data.rel.ro.gopclntab");
	if (section ? !read_header(functions, file, section, 0) :
		      !elf_file_section_named(file->elf, ".go.buildinfo") ||
			      !(section = elf_file_section_named(file->elf, ".data.rel.ro")) ||
			      !search_header(functions, file, section, &position))
		return false;
	*address = section->address + position;
	return true;
}

/* lld leaves a pointer's value to its relocation. Returns 0 if it has neither. */
static uint64_t read_pointer(const struct file *file, uint64_t address)
{
	const struct elf_section *section = elf_file_section_named(file->elf, ".rela.dyn");
	elf_relocations relocations = { 0 };
	uint64_t value = 0;

	if (!elf_file_read_at(file->elf, file->source, address, &value, file->word_size, NULL))
		return 0;
	if (!value && section)
		elf_relocations_read(&relocations, file->elf, file->source, section, NULL);
	VEC_FOR_EACH (relocation, &relocations) {
		if (relocation->address == address && !relocation->symbol)
			value = (uint64_t)relocation->addend;
	}
	vec_deinit(&relocations);
	return value;
}

/* Where Go's code starts. Go 1.26 took that out of the header, and gave the module a section. */
static uint64_t find_text(const struct file *file, uint64_t header)
{
	const struct elf_section *module = elf_file_section_named(file->elf, ".go.module");
	const struct elf_section *text = elf_file_section_named(file->elf, ".text");
	uint64_t word = file->word_size;
	uint64_t start = read_pointer(file, module ? module->address + TEXT_WORD_OF_MODULE * word :
						     header + 8 + TEXT_WORD_OF_HEADER * word);

	if (text && start - text->address < text->size)
		return start;
	/* Only Go's own linker is sure to have put Go's code first. */
	return text && !elf_file_section_named(file->elf, ".eh_frame") ? text->address : 0;
}

bool go_functions_open(struct go_functions *functions, const struct elf_file *elf,
		       const struct elf_source *source)
{
	struct file file = { elf, source };
	uint64_t header;

	*functions = (struct go_functions){ source };
	if (!find_header(functions, &file, &header) ||
	    !(functions->text = find_text(&file, header)) ||
	    !go_functions_load_part(functions, GO_PART_FUNCTIONS, &functions->entries))
		return false;
	return functions->count < functions->entries.size / INDEX_ROW_SIZE;
}

void go_functions_deinit(struct go_functions *functions)
{
	bytes_deinit(&functions->entries);
}

bool go_functions_load_part(const struct go_functions *functions, enum go_part part,
			    struct bytes *out)
{
	const uint64_t *offsets = functions->part_offsets;

	return elf_source_load(functions->source, offsets[part], offsets[part + 1] - offsets[part],
			       PART_LIMIT, out, NULL);
}

bool go_functions_get(const struct go_functions *functions, uint64_t index,
		      struct go_function *function)
{
	struct cursor c = bytes_cursor(&functions->entries);
	uint32_t start, position, end;

	if (index >= functions->count || !cursor_seek(&c, index * INDEX_ROW_SIZE) ||
	    !cursor_u32(&c, &start) || !cursor_u32(&c, &position) || !cursor_u32(&c, &end) ||
	    start >= end)
		return false;
	function->address = functions->text + start;
	function->size = end - start;
	return cursor_seek(&c, position) && cursor_skip(&c, 4) && cursor_u32(&c, &function->name) &&
	       cursor_skip(&c, 8) && cursor_u32(&c, &function->frame_sizes) &&
	       cursor_skip(&c, functions->magic == MAGIC_1_18 ? 16 : 20) &&
	       cursor_u8(&c, &function->id) && cursor_u8(&c, &function->flags);
}

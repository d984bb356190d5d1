#include "common/unwind/go_table.h"

#include "common/base/text.h"

#define MAGIC_1_18 0xfffffff0u
#define MAGIC_1_20 0xfffffff1u
#define PART_LIMIT (128 * MIB)
#define SIZES_LIMIT (32 * MIB)
#define CHANGES_MAX 4096
#define FRAME_SIZE_MAX (1 << 30)

enum function_flag { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2, FLAG_ASSEMBLY = 4 };

enum function_kind { GO_PLAIN, GO_ROOT, GO_SWITCHES_STACK, GO_INJECTED, GO_SIGNAL_RETURN };

enum header_field {
	FUNCTION_COUNT,
	FILE_COUNT,
	TEXT_START,
	NAMES_OFFSET,
	UNITS_OFFSET,
	FILES_OFFSET,
	VALUES_OFFSET,
	FUNCTIONS_OFFSET,
	HEADER_FIELDS,
};

struct loader {
	const struct elf_source *source;
	const struct elf_section *section;
	uint32_t magic;
	uint64_t header[HEADER_FIELDS];
	struct bytes values;
	struct bytes functions;
};

static void loader_deinit(struct loader *loader)
{
	bytes_deinit(&loader->values);
	bytes_deinit(&loader->functions);
}

static bool read_header(struct loader *loader, struct go_table *table)
{
	uint8_t raw[8 + 8 * HEADER_FIELDS], word_size;
	struct cursor c = cursor_make(raw, sizeof raw);

	if (!elf_source_read(loader->source, loader->section->file_offset, raw, sizeof raw, NULL) ||
	    !cursor_u32(&c, &loader->magic) || !cursor_skip(&c, 2) ||
	    !cursor_u8(&c, &table->instruction_unit) || !cursor_u8(&c, &word_size))
		return false;
	for (size_t i = 0; i < HEADER_FIELDS; i++)
		if (!cursor_uint(&c, word_size, &loader->header[i]))
			return false;
	return loader->magic == MAGIC_1_18 || loader->magic == MAGIC_1_20;
}

static bool load_part(const struct loader *loader, uint64_t start, uint64_t end, struct bytes *out)
{
	return elf_source_load(loader->source, loader->section->file_offset + start, end - start,
			       PART_LIMIT, out, NULL);
}

static enum function_kind classify(const struct loader *loader, uint32_t name_offset, uint8_t id,
				   uint8_t flags)
{
	static const struct {
		const char *name;
		enum function_kind kind;
	} special[] = {
		/* It leaves its goroutine for good, and the scheduler's stack starts with it. */
		{ "runtime.mcall", GO_ROOT },
		{ "runtime.clone", GO_ROOT },
		/* Go's own tracebacks stop here, but a signal frame lies beyond. */
		{ "runtime.sigtramp", GO_PLAIN },
		{ "runtime.sigreturn", GO_SIGNAL_RETURN },
		{ "runtime.sigreturn__sigaction", GO_SIGNAL_RETURN },
		{ "runtime.asyncPreempt", GO_INJECTED },
	};
	uint64_t offset = loader->section->file_offset + loader->header[NAMES_OFFSET] + name_offset;
	char name[32] = "";

	if (id || flags)
		elf_source_read(loader->source, offset, name, sizeof name - 1, NULL);
	for (size_t i = 0; *name && i < ARRAY_SIZE(special); i++)
		if (text_equal(name, special[i].name))
			return special[i].kind;
	if (flags & FLAG_TOP_FRAME)
		return GO_ROOT;
	return flags & FLAG_WRITES_SP ? GO_SWITCHES_STACK : GO_PLAIN;
}

/* A change of the value, and for how many instruction units it holds. No change ends the list. */
static bool next_change(struct cursor *c, bool first, int64_t *change, uint64_t *length)
{
	uint64_t zigzag;

	if (!cursor_uleb(c, &zigzag) || (zigzag == 0 && !first) || zigzag > UINT32_MAX)
		return false;
	*change = (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
	return cursor_uleb(c, length) && *length <= UINT32_MAX;
}

static void add_function(struct go_table *table, const struct loader *loader, uint32_t position,
			 struct span span)
{
	struct cursor c = bytes_cursor(&loader->functions), values = bytes_cursor(&loader->values);
	uint32_t name_offset, sizes_offset;
	uint8_t id, flags;
	uint64_t length;
	int64_t change;

	if (!cursor_seek(&c, position) || !cursor_skip(&c, 4) || !cursor_u32(&c, &name_offset) ||
	    !cursor_skip(&c, 8) || !cursor_u32(&c, &sizes_offset) ||
	    !cursor_skip(&c, loader->magic == MAGIC_1_18 ? 16 : 20) || !cursor_u8(&c, &id) ||
	    !cursor_u8(&c, &flags) || sizes_offset == 0 || !cursor_seek(&values, sizes_offset))
		return;
	for (unsigned i = 0; i < CHANGES_MAX && next_change(&values, i == 0, &change, &length);)
		i++;
	span.value = (uint32_t)table->sizes.size;
	vec_push(&table->functions, span);
	bytes_u8(&table->sizes, classify(loader, name_offset, id, flags));
	bytes_add(&table->sizes, values.data + sizes_offset, values.position - sizes_offset);
}

static void add_functions(struct go_table *table, const struct loader *loader, uint64_t text)
{
	struct cursor c = bytes_cursor(&loader->functions);
	uint32_t start, position, end;

	if (!cursor_u32(&c, &start))
		return;
	for (uint64_t i = 0;
	     i < loader->header[FUNCTION_COUNT] && table->sizes.size < SIZES_LIMIT &&
	     cursor_u32(&c, &position) && cursor_u32(&c, &end);
	     i++, start = end)
		if (start < end && text <= UINT32_MAX - end)
			add_function(table, loader, position,
				     (struct span){ (uint32_t)text + start, (uint32_t)text + end });
	span_list_sort(&table->functions);
}

void go_table_load(struct go_table *table, const struct elf_file *elf,
		   const struct elf_source *source, uint64_t base)
{
	const struct elf_section *text = elf_file_section_named(elf, ".text");
	AUTO(loader_deinit) struct loader loader = { .source = source };
	uint64_t *header = loader.header;

	loader.section = elf_file_section_named(elf, ".gopclntab");
	if (!loader.section)
		loader.section = elf_file_section_named(elf, ".data.rel.ro.gopclntab");
	if (!loader.section || !text || !read_header(&loader, table) ||
	    !load_part(&loader, header[VALUES_OFFSET], header[FUNCTIONS_OFFSET], &loader.values) ||
	    !load_part(&loader, header[FUNCTIONS_OFFSET], loader.section->size, &loader.functions))
		return;
	/* Without the start, only Go's own linker is sure to have put Go's code first. */
	if (!header[TEXT_START] && !elf_file_section_named(elf, ".eh_frame"))
		header[TEXT_START] = text->address;
	if (header[TEXT_START])
		add_functions(table, &loader, header[TEXT_START] - base);
}

static bool find_frame_size(const struct go_table *table, struct cursor c, uint32_t offset,
			    int32_t *size)
{
	uint64_t end = 0, length;
	int64_t value = -1, change;

	for (unsigned i = 0; i < CHANGES_MAX && next_change(&c, i == 0, &change, &length); i++) {
		value += change;
		end += length * table->instruction_unit;
		if (offset < end) {
			*size = (int32_t)value;
			return value >= 0 && value < FRAME_SIZE_MAX;
		}
	}
	return false;
}

/* On x86-64 a function with a frame also keeps a frame record, which survives a switch. */
static void x86_rule(const struct machine *machine, enum function_kind kind, int32_t size,
		     struct rule *rule)
{
	int32_t word = machine->word_size;
	bool has_record = size > 0 && word == 8;

	if (kind == GO_SWITCHES_STACK)
		rule_begin(rule, machine->fp, 2 * word, machine->link);
	else
		rule_begin(rule, machine->sp, size + word, machine->link);
	rule_forget_registers(rule);
	rule_save(rule, machine->link, -word);
	if (has_record)
		rule_save(rule, machine->fp, -2 * word);
	else if (word == 8)
		rule->row.places[machine->fp].kind = PLACE_SAME;
	if (kind == GO_INJECTED)
		rule->flags = RULE_INTERRUPTS;
	if (kind == GO_SWITCHES_STACK && !has_record)
		rule->kind = RULE_DEAD_END;
}

/* The link register is saved at the bottom of the frame. */
static void arm_rule(const struct machine *machine, enum function_kind kind, int32_t size,
		     struct rule *rule)
{
	rule_begin(rule, machine->sp, size, machine->link);
	rule_forget_registers(rule);
	rule->row.places[machine->link] = (struct place){ size ? PLACE_AT_CFA : PLACE_SAME, -size };
	if (kind != GO_PLAIN)
		rule->kind = RULE_DEAD_END;
}

void go_table_rule(const struct go_table *table, const struct machine *machine,
		   const struct span *span, uint32_t address, struct rule *rule)
{
	struct cursor c = bytes_cursor(&table->sizes);
	uint8_t kind;
	int32_t size;

	*rule = (struct rule){ .kind = RULE_BAD };
	if (!cursor_seek(&c, span->value) || !cursor_u8(&c, &kind))
		return;
	if (kind == GO_ROOT)
		rule->kind = RULE_ROOT;
	else if (kind == GO_SIGNAL_RETURN)
		machine_signal_rule(machine, machine->signal_context, rule);
	else if (find_frame_size(table, c, address - span->start, &size))
		(machine->link == machine->pc ? x86_rule : arm_rule)(machine, kind, size, rule);
}

void go_table_deinit(struct go_table *table)
{
	vec_deinit(&table->functions);
	bytes_deinit(&table->sizes);
}

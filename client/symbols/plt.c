#include "client/symbols/plt.h"

#include "client/symbols/slots.h"
#include "common/base/text.h"

#define PLT_LIMIT (16 * MIB)
#define PLT_SECTIONS_MAX 8
#define STUB_SIZE_MAX 32
#define NAME_LENGTH_MAX 4096

struct stub {
	uint64_t address;
	uint64_t slot;
	uint64_t room; /* Up to the end of its section. */
};

struct plt {
	const struct binary *binary;
	const struct plt_format *format;
	uint64_t got; /* What 32-bit x86 code keeps in ebx. */
	elf_relocations lazy; /* Those that a stub can give by number. */
	VEC(struct stub) stubs;
};

struct plt_format {
	/* `c` is left past the stub's jump. */
	bool (*decode)(const struct plt *plt, struct cursor *c, uint64_t address, uint64_t *slot);
	unsigned alignment;
};

static bool skip_bytes(struct cursor *c, const char *bytes, size_t size)
{
	return cursor_left(c) >= size && memcmp(cursor_here(c), bytes, size) == 0 &&
	       cursor_skip(c, size);
}

#define SKIP(c, literal) skip_bytes(c, literal, sizeof(literal) - 1)

/* With branch tracking, the lazy half of a stub only pushes its relocation's number or offset. */
static bool decode_x86_push(const struct plt *plt, struct cursor *c, size_t unit, uint64_t *slot)
{
	uint32_t pushed;

	if (!SKIP(c, "\x68") || !cursor_u32(c, &pushed) || pushed / unit >= plt->lazy.count)
		return false;
	*slot = plt->lazy.items[pushed / unit].address;
	return true;
}

static bool decode_x86_64(const struct plt *plt, struct cursor *c, uint64_t address, uint64_t *slot)
{
	size_t start = c->position;
	uint32_t distance;

	if (SKIP(c, "\xf3\x0f\x1e\xfa") && decode_x86_push(plt, c, 1, slot)) /* endbr64 */
		return true;
	if (SKIP(c, "\x41\xbb")) /* mov $number, %r11d */
		cursor_skip(c, 4);
	SKIP(c, "\xf2"); /* bnd */
	if (!SKIP(c, "\xff\x25") || !cursor_u32(c, &distance)) /* jmp *distance(%rip) */
		return false;
	*slot = address + (c->position - start) + (uint64_t)(int64_t)(int32_t)distance;
	return true;
}

static bool decode_x86(const struct plt *plt, struct cursor *c, uint64_t address, uint64_t *slot)
{
	uint32_t operand;
	bool from_ebx;

	if (SKIP(c, "\xf3\x0f\x1e\xfb") && decode_x86_push(plt, c, 8, slot)) /* endbr32 */
		return true;
	from_ebx = SKIP(c, "\xff\xa3");
	if ((!from_ebx && !SKIP(c, "\xff\x25")) || !cursor_u32(c, &operand))
		return false;
	*slot = (uint32_t)(operand + (from_ebx ? plt->got : 0));
	return true;
}

static bool decode_arm64(const struct plt *plt, struct cursor *c, uint64_t address, uint64_t *slot)
{
	uint32_t adrp, ldr;
	int64_t pages;

	if (SKIP(c, "\x5f\x24\x03\xd5")) /* bti c */
		address += 4;
	if (!cursor_u32(c, &adrp) || (adrp & 0x9f00001f) != 0x90000010 || /* adrp x16, page */
	    !cursor_u32(c, &ldr) || (ldr & 0xffc003ff) != 0xf9400211) /* ldr x17, [x16, #offset] */
		return false;
	pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
	pages -= (pages & 0x100000) * 2;
	*slot = (address & ~UINT64_C(0xfff)) + (uint64_t)(pages * 4096) + (ldr >> 10 & 0xfff) * 8;
	return true;
}

static uint32_t arm_immediate(uint32_t instruction)
{
	uint32_t value = instruction & 0xff, rotation = (instruction >> 8 & 15) * 2;

	return rotation ? value >> rotation | value << (32 - rotation) : value;
}

static bool decode_arm(const struct plt *plt, struct cursor *c, uint64_t address, uint64_t *slot)
{
	uint32_t word, sum;

	/* An entry for Thumb callers: bx pc, and padding. */
	if (SKIP(c, "\x78\x47") && cursor_skip(c, 2))
		address += 4;
	/* ldr ip, distance; add ip, ip, pc; ldr pc, [ip] */
	if (SKIP(c, "\x04\xc0\x9f\xe5\x0f\xc0\x8c\xe0\x00\xf0\x9c\xe5") && cursor_u32(c, &word)) {
		*slot = (uint32_t)(address + 12 + word);
		return true;
	}
	if (!cursor_u32(c, &word) || (word & 0xfffff000) != 0xe28fc000) /* add ip, pc, #n */
		return false;
	sum = (uint32_t)address + 8 + arm_immediate(word);
	while (cursor_u32(c, &word) && (word & 0xfffff000) == 0xe28cc000) /* add ip, ip, #n */
		sum += arm_immediate(word);
	*slot = (uint32_t)(sum + (word & 0xfff));
	return (word & 0xfffff000) == 0xe5bcf000; /* ldr pc, [ip, #n]! */
}

static const struct plt_format formats[ARCH_COUNT] = {
	[ARCH_X86_64] = { decode_x86_64, 8 },
	[ARCH_X86] = { decode_x86, 8 },
	[ARCH_ARM64] = { decode_arm64, 4 },
	[ARCH_ARM] = { decode_arm, 4 },
};

static void find_stubs(struct plt *plt, const struct elf_section *section)
{
	AUTO(bytes_deinit) struct bytes code = { 0 };
	size_t alignment = plt->format->alignment;

	if (!elf_file_read_section(plt->binary->elf, &plt->binary->source, section, PLT_LIMIT,
				   &code, NULL))
		return;
	for (size_t at = 0; at < code.size;) {
		struct cursor c = cursor_make(code.data + at, MIN(code.size - at, STUB_SIZE_MAX));
		struct stub stub = { .address = section->address + at, .room = code.size - at };
		bool found = plt->format->decode(plt, &c, stub.address, &stub.slot);

		if (found)
			vec_push(&plt->stubs, stub);
		at += found ? ALIGN_UP(c.position, alignment) : alignment;
	}
}

static bool is_plt(const struct elf_section *section)
{
	return (section->flags & SECTION_CODE) &&
	       (text_equal(section->name, ".plt") || text_equal(section->name, ".iplt") ||
		text_after(section->name, ".plt."));
}

static void add_name(struct symbol_table *table, uint64_t address, uint64_t room, const char *name)
{
	AUTO_FREE char *text = xasprintf("%.*s@plt", NAME_LENGTH_MAX, name);
	struct symbol_entry entry = {
		.address = address,
		.size = symbol_entry_size(room),
		.name = symbol_table_add_text(table, text, strlen(text)),
		.rank = name[0] ? RANK_FUNCTION : RANK_NAMED,
		.open_ended = true,
	};

	symbol_table_add(table, entry);
}

static void name_stubs(const struct plt *plt, struct symbol_table *table,
		       struct symbol_table *functions)
{
	AUTO(slots_deinit) struct slots slots = { 0 };

	slots_read(&slots, plt->binary);
	VEC_FOR_EACH (stub, &plt->stubs) {
		struct slot_content content = slots_find(&slots, stub->slot);
		const struct symbol_entry *resolver =
			content.address ? symbol_table_find(functions, content.address) : NULL;

		if (content.import)
			add_name(table, stub->address, stub->room, content.import);
		else if (resolver)
			add_name(table, stub->address, stub->room,
				 symbol_table_name(functions, resolver));
		else if (stub->slot - plt->got > 16) /* The head jumps through a reserved slot. */
			add_name(table, stub->address, stub->room, "");
	}
}

void plt_add_sections(struct symbol_table *table, const struct binary *binary)
{
	size_t count;
	const struct elf_section *sections = elf_file_sections(binary->elf, &count);

	for (size_t i = 0; i < count; i++)
		if (is_plt(&sections[i]))
			add_name(table, sections[i].address, sections[i].size, "");
}

void plt_read(struct symbol_table *table, const struct binary *binary,
	      struct symbol_table *functions)
{
	struct plt plt = { .binary = binary, .format = &formats[elf_file_arch(binary->elf)] };
	size_t count, found = 0;
	const struct elf_section *sections = elf_file_sections(binary->elf, &count);

	elf_dynamic_find(binary->elf, &binary->source, DYNAMIC_PLT_GOT, &plt.got);
	elf_relocations_read_plt(&plt.lazy, binary->elf, &binary->source, NULL);
	plt_add_sections(table, binary);
	for (size_t i = 0; i < count && plt.format->decode; i++)
		if (is_plt(&sections[i]) && found++ < PLT_SECTIONS_MAX)
			find_stubs(&plt, &sections[i]);
	if (plt.stubs.count)
		name_stubs(&plt, table, functions);
	vec_deinit(&plt.lazy);
	vec_deinit(&plt.stubs);
}

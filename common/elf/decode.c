#include "common/elf/decode.h"

#include <libelf.h>
#include <pthread.h>

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

static bool translate(const struct elf_header *header, struct cursor *c, Elf_Type type,
		      void *record, size_t size)
{
	static pthread_once_t started = PTHREAD_ONCE_INIT;
	Elf_Data data = {
		.d_buf = record, .d_type = type, .d_version = EV_CURRENT, .d_size = size
	};

	if (!cursor_copy(c, record, size))
		return false;
	/* The host is little-endian, and these records have no padding. */
	if (!header->big_endian)
		return true;
	pthread_once(&started, start_libelf);
	return (header->is_64 ? elf64_xlatetom : elf32_xlatetom)(&data, &data, ELFDATA2MSB) != NULL;
}

/* Reads an Elf32_`name` or an Elf64_`name` as `raw`, evaluates the rest, and returns. */
#define DECODE_CLASS(record_type, kind, ...)                       \
	do {                                                       \
		record_type raw;                                   \
		if (!translate(header, c, kind, &raw, sizeof raw)) \
			return false;                              \
		__VA_ARGS__;                                       \
		return true;                                       \
	} while (0)

#define DECODE(name, kind, ...)                                        \
	do {                                                           \
		if (header->is_64)                                     \
			DECODE_CLASS(Elf64_##name, kind, __VA_ARGS__); \
		DECODE_CLASS(Elf32_##name, kind, __VA_ARGS__);         \
	} while (0)

static bool decode_identity(struct cursor c, struct elf_header *header)
{
	uint8_t identity[EI_NIDENT];

	if (!cursor_copy(&c, identity, sizeof identity) || memcmp(identity, ELFMAG, SELFMAG) != 0)
		return false;
	header->is_64 = identity[EI_CLASS] == ELFCLASS64;
	header->big_endian = identity[EI_DATA] == ELFDATA2MSB;
	return (header->is_64 || identity[EI_CLASS] == ELFCLASS32) &&
	       (header->big_endian || identity[EI_DATA] == ELFDATA2LSB);
}

bool elf_decode_header(struct cursor *c, struct elf_header *header)
{
	if (!decode_identity(*c, header))
		return false;
	DECODE(Ehdr, ELF_T_EHDR,
	       *header = (struct elf_header){
		       .is_64 = header->is_64,
		       .big_endian = header->big_endian,
		       .type = raw.e_type,
		       .machine = raw.e_machine,
		       .entry = raw.e_entry,
		       .segments_offset = raw.e_phoff,
		       .sections_offset = raw.e_shoff,
		       .segment_size = raw.e_phentsize,
		       .segment_count = raw.e_phnum,
		       .section_size = raw.e_shentsize,
		       .section_count = raw.e_shnum,
		       .names_section = raw.e_shstrndx,
	       });
}

bool elf_decode_segment(const struct elf_header *header, struct cursor *c,
			struct elf_segment *segment)
{
	DECODE(Phdr, ELF_T_PHDR,
	       *segment = (struct elf_segment){
		       .type = raw.p_type,
		       .flags = raw.p_flags,
		       .file_offset = raw.p_offset,
		       .address = raw.p_vaddr,
		       .file_size = raw.p_filesz,
		       .memory_size = raw.p_memsz,
		       .alignment = raw.p_align,
	       });
}

bool elf_decode_section(const struct elf_header *header, struct cursor *c,
			struct elf_section *section)
{
	DECODE(Shdr, ELF_T_SHDR,
	       *section = (struct elf_section){
		       .name = "",
		       .name_offset = raw.sh_name,
		       .type = raw.sh_type,
		       .flags = raw.sh_flags,
		       .address = raw.sh_addr,
		       .file_offset = raw.sh_offset,
		       .size = raw.sh_size,
		       .link = raw.sh_link,
		       .info = raw.sh_info,
		       .alignment = raw.sh_addralign,
		       .entry_size = raw.sh_entsize,
	       });
}

bool elf_decode_symbol(const struct elf_header *header, struct cursor *c, struct elf_symbol *symbol)
{
	DECODE(Sym, ELF_T_SYM,
	       *symbol = (struct elf_symbol){
		       .name = "",
		       .name_offset = raw.st_name,
		       .type = ELF32_ST_TYPE(raw.st_info),
		       .binding = ELF32_ST_BIND(raw.st_info),
		       .section = raw.st_shndx,
		       .value = raw.st_value,
		       .size = raw.st_size,
	       });
}

static struct elf_relocation make_relocation(const struct elf_header *header, uint64_t address,
					     uint64_t info, int64_t addend)
{
	return (struct elf_relocation){
		.address = address,
		.type = header->is_64 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info),
		.symbol = header->is_64 ? ELF64_R_SYM(info) : ELF32_R_SYM(info),
		.addend = addend,
	};
}

bool elf_decode_relocation(const struct elf_header *header, struct cursor *c, bool has_addend,
			   struct elf_relocation *relocation)
{
	if (has_addend)
		DECODE(Rela, ELF_T_RELA,
		       *relocation =
			       make_relocation(header, raw.r_offset, raw.r_info, raw.r_addend));
	DECODE(Rel, ELF_T_REL, *relocation = make_relocation(header, raw.r_offset, raw.r_info, 0));
}

bool elf_decode_dynamic(const struct elf_header *header, struct cursor *c,
			struct elf_dynamic *dynamic)
{
	DECODE(Dyn, ELF_T_DYN,
	       *dynamic = (struct elf_dynamic){ (uint64_t)raw.d_tag, raw.d_un.d_val });
}

size_t elf_symbol_size(const struct elf_header *header)
{
	return header->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

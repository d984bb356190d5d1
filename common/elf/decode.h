/*
 * Reads one ELF record from a cursor, in the class and byte order of `header`. Each returns false
 * if the record is cut short. This is the only user of libelf.
 */
#pragma once

#include "common/base/cursor.h"
#include "common/elf/elf_types.h"

/* Also fails if the bytes do not begin as an ELF file does. */
bool elf_decode_header(struct cursor *c, struct elf_header *header);
bool elf_decode_segment(const struct elf_header *header, struct cursor *c,
			struct elf_segment *segment);
bool elf_decode_section(const struct elf_header *header, struct cursor *c,
			struct elf_section *section);
bool elf_decode_symbol(const struct elf_header *header, struct cursor *c,
		       struct elf_symbol *symbol);
bool elf_decode_relocation(const struct elf_header *header, struct cursor *c, bool has_addend,
			   struct elf_relocation *relocation);
bool elf_decode_dynamic(const struct elf_header *header, struct cursor *c,
			struct elf_dynamic *dynamic);

size_t elf_symbol_size(const struct elf_header *header);

/* Builds small ELF files of either class and byte order for tests. */
#pragma once

#include "common/elf/elf_file.h"

/* The whole file is one executable segment, which starts at this address. */
#define MADE_BASE 0x10000

enum { MADE_X86 = 3, MADE_ARM = 40, MADE_X86_64 = 62, MADE_ARM64 = 183 };

struct made_elf {
	struct elf_header header; /* Set is_64, big_endian, type, machine and entry. */
	bool without_sections;
	struct bytes file;
	struct bytes names;
	VEC(struct elf_section) sections;
	VEC(struct elf_segment) segments;
};

/* Appends an integer in the file's byte order. Size 0 stands for the class's word. */
void made_int(const struct made_elf *elf, struct bytes *out, size_t size, uint64_t value);
/* The address that the next section will have. */
uint64_t made_next_address(struct made_elf *elf);
/* Returns its header, which may be changed until the next is added. The first has index 1. */
struct elf_section *made_section(struct made_elf *elf, const char *name, uint32_t type,
				 const void *data, size_t size);
/* A segment that covers the last section. */
void made_segment(struct made_elf *elf, uint32_t type);
/* The source borrows from `elf`. */
struct elf_source made_finish(struct made_elf *elf);
void made_elf_deinit(struct made_elf *elf);

/* Calls `visit` with every truncation of the bytes, and with each of their bits flipped. */
void for_each_damage(const struct bytes *intact, void (*visit)(const struct bytes *damaged));

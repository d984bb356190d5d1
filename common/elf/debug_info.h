/* What a stripped file keeps of its debug information, or says about where it went. */
#pragma once

#include "common/elf/elf_file.h"

struct elf_debuglink {
	char name[256]; /* A file name, without any slash. */
	uint32_t crc;
};

/* False if the file has no usable .gnu_debuglink. */
bool elf_debuglink_read(const struct elf_file *elf, const struct elf_source *source,
			struct elf_debuglink *link);
/* The checksum that a link to this file would carry. It reads every byte. */
bool elf_debuglink_crc(const struct elf_source *source, uint32_t *crc, struct error *err);

/* The ELF file inside .gnu_debugdata. Its addresses are those of the outer file. */
struct elf_debugdata {
	struct elf_file *elf;
	struct elf_source source;
	struct bytes content;
};

/* Fails with ENOENT if there is none. Either way `inner` may then be deinitialised. */
bool elf_debugdata_open(struct elf_debugdata *inner, const struct elf_file *elf,
			const struct elf_source *source, struct error *err);
void elf_debugdata_deinit(struct elf_debugdata *inner);

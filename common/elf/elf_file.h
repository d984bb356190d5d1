/*
 * An ELF file of any class and architecture, read with pread (a mapped file that shrinks raises
 * SIGBUS) or from memory. Opening reads the headers alone, and keeps no descriptor: calls that read
 * more take the source again, so that a caller short of descriptors can close and reopen it.
 */
#pragma once

#include <stdint.h>

#include "common/base/arch.h"
#include "common/base/bytes.h"
#include "common/base/error.h"

/* Where the bytes are: a range of a descriptor (a whole file or a zip entry), or memory. */
struct elf_source {
	int fd;
	const uint8_t *memory; /* Used instead of fd if not NULL. */
	uint64_t offset;
	uint64_t size;
};

#define BUILD_ID_MAX 64

struct build_id {
	uint8_t size; /* 0 if there is none. */
	uint8_t bytes[BUILD_ID_MAX];
};

/* Finds the GNU build id in a run of ELF notes, such as /sys/kernel/notes. */
bool build_id_from_notes(struct cursor notes, struct build_id *id);

/* An executable PT_LOAD segment. */
struct elf_load {
	uint64_t file_offset;
	uint64_t address;
	uint64_t size;
};

struct elf_file;

/* NULL if it is not a usable ELF file; the error says why, without naming the file. */
struct elf_file *elf_file_open(const struct elf_source *source, struct error *err);
void elf_file_free(struct elf_file *elf);

enum arch elf_file_arch(const struct elf_file *elf);
const struct build_id *elf_file_build_id(const struct elf_file *elf);
const struct elf_load *elf_file_loads(const struct elf_file *elf, size_t *count);

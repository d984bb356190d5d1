/* An ELF file on the host, open: a regular file, or a stored entry of a zip file. */
#pragma once

#include "common/elf/elf_file.h"

/* A zeroed one is closed. */
struct binary {
	struct elf_file *elf;
	struct elf_source source;
	char *path;
};

/*
 * Takes PATH or ARCHIVE!/ENTRY, and never waits for a FIFO or opens a device. The error does not
 * name the file; its code is ENOENT if there is none.
 */
bool binary_open(struct binary *binary, const char *path, struct error *err);
void binary_close(struct binary *binary);

/* Whether it holds its instructions, which a debug-only file does not. */
bool binary_has_code(const struct binary *binary);
/* Whether it holds the bytes of this section. */
bool binary_has_section(const struct binary *binary, const char *name);
/* Reads the instructions at a link-time address; in a kernel module, at an offset into .text. */
bool binary_read_code(const struct binary *binary, uint64_t address, void *buffer, size_t size,
		      struct error *err);

/* Opens a path from a profile for reading, if it is a regular file. Else returns -1. */
int open_regular_file(const char *path, struct error *err);

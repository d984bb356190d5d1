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

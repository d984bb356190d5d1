/* A kernel's own list of symbols, as /proc/kallsyms writes it. A zeroed one is empty. */
#pragma once

#include "client/symbols/symbol_table.h"

/* Where the kernel's image lies. Each is 0 if unknown. */
struct kernel_landmarks {
	uint64_t text; /* _text */
	uint64_t stext; /* _stext */
	uint64_t etext; /* _etext */
	uint64_t edata; /* _edata */
};

struct kallsyms {
	struct symbol_table table; /* A module's function is "NAME [MODULE]". */
	struct kernel_landmarks landmarks;
	bool hidden; /* It had lines whose address was 0, as kptr_restrict makes them. */
};

/* Both add whole lines, and skip those that they do not understand. */
void kallsyms_parse(struct kallsyms *list, const char *text, size_t size);
bool kallsyms_read(struct kallsyms *list, int fd, struct error *err);

/* Moves the list to another boot of its kernel, where nothing but the image is in its place. */
void kallsyms_slide(struct kallsyms *list, uint64_t distance);
/* Leaves unnamed the code that the kernel makes as it runs, such as BPF programs. */
void kallsyms_drop_transient(struct kallsyms *list);
void kallsyms_deinit(struct kallsyms *list);

/* The " [MODULE]" that ends a name, or NULL. */
const char *kallsyms_module_tag(const char *name);

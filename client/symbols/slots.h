/* What the loader puts in the slots of a file's global offset table. A zeroed one is empty. */
#pragma once

#include "client/symbols/binary.h"
#include "common/base/map.h"
#include "common/elf/tables.h"

struct slots {
	const struct binary *binary;
	struct elf_symbols imports;
	elf_relocations relocations;
	struct map by_address;
};

/* All zeros if the loader leaves the slot alone. */
struct slot_content {
	const char *import; /* The name that it looks up, or else */
	uint64_t address; /* an address in the file: that of the resolver, for an indirect function.
			   */
};

/* Borrows the binary. */
void slots_read(struct slots *slots, const struct binary *binary);
struct slot_content slots_find(const struct slots *slots, uint64_t address);
void slots_deinit(struct slots *slots);

/*
 * Names for the stubs of a procedure linkage table, which have no symbols. Linkers order and size
 * stubs in many ways, so each is decoded to find the slot through which it jumps.
 */
#pragma once

#include "client/symbols/binary.h"
#include "client/symbols/symbol_table.h"

/* Adds "@plt" for each section of stubs. This is cheap, and shows whether more is needed. */
void plt_add_sections(struct symbol_table *table, const struct binary *binary);

/*
 * Adds "NAME@plt" for each stub and "@plt" for the rest, to an empty table. `functions` names the
 * resolvers of indirect functions.
 */
void plt_read(struct symbol_table *table, const struct binary *binary,
	      struct symbol_table *functions);

/* DWARF call frame information: an .eh_frame or a .debug_frame, with an index of its functions. */
#pragma once

#include "common/base/bytes.h"
#include "common/unwind/machine.h"
#include "common/unwind/span.h"

struct cfi_table {
	const struct machine *machine;
	bool is_debug_frame;
	struct bytes data;
	uint64_t address; /* Of the data, at link time. */
	uint64_t base; /* The link-time address from which spans count. */
	span_list functions; /* The value is the position of the FDE. */
};

/* What a CIE says for all of its FDEs. */
struct cfi_common {
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t return_register;
	uint8_t pointer_encoding;
	bool has_augmentation_data;
	bool is_signal_frame;
	struct cursor program;
};

struct cfi_function {
	struct cfi_common common;
	uint64_t start; /* At link time. */
	uint64_t size;
	struct cursor program;
};

/*
 * Fills `functions` with the FDEs that lie within `code`. With `open_ended`, the data runs on past
 * the table, and is cut where that ends.
 */
void cfi_table_index(struct cfi_table *table, const span_list *code, bool open_ended);
bool cfi_table_function(const struct cfi_table *table, const struct span *span,
			struct cfi_function *function);
/* Reads an encoded pointer. The cursor must lie within the table's data. */
bool cfi_table_pointer(const struct cfi_table *table, struct cursor *c, uint8_t encoding,
		       uint64_t *value);
/* For an address within `span`. Adds the size of the program to *work. */
void cfi_table_rule(const struct cfi_table *table, const struct span *span, uint32_t address,
		    struct rule *rule, size_t *work);
void cfi_table_deinit(struct cfi_table *table);

#include "common/unwind/cfi.h"

#define AUGMENTATION_MAX 16

enum pointer_encoding {
	POINTER_WORD = 0,
	POINTER_ULEB = 1,
	POINTER_2 = 2,
	POINTER_4 = 3,
	POINTER_8 = 4,
	POINTER_SIZE_MASK = 7,
	POINTER_SIGNED = 8,
	POINTER_FORMAT_MASK = 15,
	POINTER_PC_RELATIVE = 0x10,
	POINTER_BASE_MASK = 0x70,
};

/* A CIE or an FDE. */
struct entry {
	struct cursor body; /* Empty in a terminator. */
	bool is_function;
	uint64_t common_position;
};

/* Most FDEs have the same CIE as the one before. */
struct last_common {
	bool valid;
	uint64_t position;
	struct cfi_common common;
};

static bool read_number(struct cursor *c, uint8_t encoding, size_t word_size, uint64_t *value)
{
	unsigned format = encoding & POINTER_SIZE_MASK;
	size_t size = format == POINTER_WORD ? word_size : (size_t)1 << (format - 1);

	if (format == POINTER_ULEB)
		return encoding & POINTER_SIGNED ? cursor_sleb(c, (int64_t *)value) :
						   cursor_uleb(c, value);
	if (!cursor_uint(c, size, value))
		return false;
	if (encoding & POINTER_SIGNED)
		*value = (uint64_t)sign_extend(*value, 8 * (unsigned)size);
	return true;
}

bool cfi_table_pointer(const struct cfi_table *table, struct cursor *c, uint8_t encoding,
		       uint64_t *value)
{
	uint64_t here = table->address + (uint64_t)(cursor_here(c) - table->data.data);

	if (!read_number(c, encoding, table->machine->word_size, value))
		return false;
	if ((encoding & POINTER_BASE_MASK) == POINTER_PC_RELATIVE)
		*value += here;
	*value &= machine_word_mask(table->machine);
	return (encoding & POINTER_BASE_MASK) <= POINTER_PC_RELATIVE;
}

static bool read_entry(const struct cfi_table *table, struct cursor *c, struct entry *entry)
{
	size_t id_size = 4, id_position;
	uint64_t length, id;

	*entry = (struct entry){ 0 };
	if (!cursor_uint(c, 4, &length))
		return false;
	if (length == UINT32_MAX) {
		id_size = table->is_debug_frame ? 8 : 4;
		if (!cursor_u64(c, &length))
			return false;
	}
	id_position = c->position;
	if (length == 0)
		return true;
	if (!cursor_slice(c, length, &entry->body) || !cursor_uint(&entry->body, id_size, &id))
		return false;
	entry->is_function = id != (table->is_debug_frame ? UINT64_MAX >> (64 - 8 * id_size) : 0);
	entry->common_position = table->is_debug_frame ? id : id_position - id;
	return true;
}

static bool read_augmentation(const struct cfi_table *table, struct cursor *c, const char *letters,
			      struct cfi_common *common)
{
	struct cursor data;
	uint64_t size, personality;
	uint8_t encoding = 0;

	common->has_augmentation_data = *letters == 'z';
	if (!common->has_augmentation_data) {
		common->is_signal_frame = *letters == 'S';
		return !letters[common->is_signal_frame];
	}
	if (strlen(letters) > AUGMENTATION_MAX || !cursor_uleb(c, &size) ||
	    !cursor_slice(c, size, &data))
		return false;
	for (letters++; *letters; letters++) {
		if (strchr("LPR", *letters) && !cursor_u8(&data, &encoding))
			return false;
		if (*letters == 'R')
			common->pointer_encoding = encoding;
		if (*letters == 'P' &&
		    !read_number(&data, encoding, table->machine->word_size, &personality))
			return false;
		common->is_signal_frame |= *letters == 'S';
	}
	return true;
}

static bool read_common(const struct cfi_table *table, uint64_t position, struct cfi_common *common)
{
	struct cursor all = bytes_cursor(&table->data), *c;
	const char *letters;
	struct entry entry;
	uint8_t version;

	*common = (struct cfi_common){ 0 };
	if (!cursor_seek(&all, position) || !read_entry(table, &all, &entry) || entry.is_function ||
	    !entry.body.size)
		return false;
	c = &entry.body;
	if (!cursor_u8(c, &version) || version < 1 || version > 5 ||
	    !memchr(cursor_here(c), 0, MIN(cursor_left(c), AUGMENTATION_MAX)) ||
	    !cursor_string(c, &letters) || !cursor_skip(c, version >= 4 ? 2 : 0) ||
	    !cursor_uleb(c, &common->code_alignment) || !cursor_sleb(c, &common->data_alignment))
		return false;
	if (!(version == 1 ? cursor_uint(c, 1, &common->return_register) :
			     cursor_uleb(c, &common->return_register)))
		return false;
	return read_augmentation(table, c, letters, common) &&
	       cursor_slice(c, cursor_left(c), &common->program);
}

static bool read_function(const struct cfi_table *table, struct entry *entry,
			  struct last_common *last, struct cfi_function *function)
{
	struct cursor *c = &entry->body;
	uint64_t skipped = 0;
	uint8_t encoding;

	if (!last->valid || last->position != entry->common_position) {
		last->position = entry->common_position;
		last->valid = read_common(table, last->position, &last->common);
	}
	function->common = last->common;
	encoding = last->common.pointer_encoding;
	return last->valid && cfi_table_pointer(table, c, encoding, &function->start) &&
	       cfi_table_pointer(table, c, encoding & POINTER_FORMAT_MASK, &function->size) &&
	       (!last->common.has_augmentation_data || cursor_uleb(c, &skipped)) &&
	       cursor_skip(c, skipped) && cursor_slice(c, cursor_left(c), &function->program);
}

/* Functions that the linker discarded stay in .debug_frame, with address 0 or -1. */
static void add_function(struct cfi_table *table, const span_list *code,
			 const struct cfi_function *function, size_t position)
{
	uint64_t start = (function->start & table->machine->instruction_mask) - table->base;

	if (function->size && start <= UINT32_MAX && function->size <= UINT32_MAX - start &&
	    (function->start || !table->is_debug_frame) && span_list_find(code, (uint32_t)start))
		vec_push(&table->functions,
			 (struct span){ (uint32_t)start, (uint32_t)(start + function->size),
					(uint32_t)position });
}

void cfi_table_index(struct cfi_table *table, const span_list *code, bool open_ended)
{
	struct cursor c = bytes_cursor(&table->data);
	struct last_common last = { 0 };
	struct cfi_function function;
	struct entry entry;
	size_t position = 0;

	for (; read_entry(table, &c, &entry); position = c.position) {
		if (open_ended && !entry.body.size)
			break;
		if (entry.is_function && read_function(table, &entry, &last, &function))
			add_function(table, code, &function, position);
	}
	span_list_sort(&table->functions);
	if (table->functions.count == 0) {
		bytes_deinit(&table->data);
	} else if (position < table->data.size) {
		table->data.data = xreallocarray(table->data.data, position + 1, 1);
		table->data.size = position;
		table->data.capacity = position + 1;
	}
}

bool cfi_table_function(const struct cfi_table *table, const struct span *span,
			struct cfi_function *function)
{
	struct cursor c = bytes_cursor(&table->data);
	struct last_common last = { 0 };
	struct entry entry;

	return cursor_seek(&c, span->value) && read_entry(table, &c, &entry) &&
	       read_function(table, &entry, &last, function);
}

void cfi_table_deinit(struct cfi_table *table)
{
	bytes_deinit(&table->data);
	vec_deinit(&table->functions);
}

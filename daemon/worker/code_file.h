/* What is mapped as code, as the worker knows it. */
#pragma once

#include "common/process/address_space.h"
#include "common/unwind/unwinder.h"
#include "proto/stream.pb-c.h"

/* What every mapping points at: a file, or one function that a runtime has generated. */
struct code {
	struct mapped_object object;
	struct code_file *file;
	struct unwind_image *image; /* NULL until loaded, and for code without tables. */
	const char *symbol; /* With the next two, only for a generated function. */
	uint64_t symbol_start;
	uint64_t symbol_size;
};

static inline struct code *mapping_code(const struct mapping *mapping)
{
	return CONTAINER_OF(mapping->object, struct code, object);
}

/* A process that maps the file, through which the monitor can reach it. */
struct file_origin {
	uint32_t pid;
	uint64_t start;
	uint64_t size;
	uint64_t file_offset;
};

/* What opening the file has shown. */
struct file_identity {
	struct elf_file *elf; /* NULL if there is a problem. */
	char *problem;
	bool is_not_elf;
	bool fetchable;
	char *entry_name; /* Within a zip file, or NULL. */
	struct elf_source source; /* Its descriptor may be closed again, and is then -1. */
	uint64_t file_size;
	uint64_t modified_ns;
	struct build_id build_id;
};

struct code_file {
	struct code code;
	uint64_t id;
	Perfd__File__Kind kind;
	char *path;
	uint64_t device;
	uint64_t inode;
	uint64_t inode_generation; /* 0 where it is not known. */
	struct file_origin origin;

	bool identified;
	struct file_identity identity;
	bool image_failed;

	/* The file table's. */
	struct code_file *next_in_bucket;
	bool indexed;
	bool opening;
	bool loading;
	bool tried_early;
	unsigned failures;
	unsigned readers; /* Jobs that use the descriptor. */
	uint64_t used_at;

	uint64_t stated_in; /* The segment writer's. */
};

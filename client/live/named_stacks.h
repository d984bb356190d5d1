/* The samples of a stretch of time, added up by process and by stack of named functions. */
#pragma once

#include "common/base/names.h"
#include "common/base/trie.h"

/* Names are foreign text. Code without a symbol is one function for each file, "[FILE]". */
struct named_function {
	const char *name;
	const char *path;
	bool in_kernel;
};

struct named_entry {
	uint32_t stack; /* Its leaf in `stacks`; never 0. */
	const char *process;
	const char *cgroup; /* "" if unknown. */
	uint64_t samples;
	uint64_t weight;
};

/* Times are in nanoseconds. */
enum weight_unit { WEIGHT_CPU_TIME, WEIGHT_WALL_TIME, WEIGHT_COUNT };

/* A zeroed one is empty. It owns its strings, and equal ones have equal pointers. */
struct named_stacks {
	struct names names;
	VEC(struct named_function) functions;
	struct trie stacks; /* A node's value is an index into `functions`. */
	VEC(struct named_entry) entries;

	const char *event; /* NULL without samples, as is the next. */
	const char *host;
	enum weight_unit unit;
	uint64_t samples;
	uint64_t weight;
};

static inline void named_stacks_deinit(struct named_stacks *stacks)
{
	names_deinit(&stacks->names);
	vec_deinit(&stacks->functions);
	trie_deinit(&stacks->stacks);
	vec_deinit(&stacks->entries);
}

static inline uint32_t named_stacks_function(const struct named_stacks *stacks, uint32_t node)
{
	return (uint32_t)trie_node(&stacks->stacks, node)->value;
}

/* 0 for none. */
static inline uint32_t named_stacks_caller(const struct named_stacks *stacks, uint32_t node)
{
	return trie_node(&stacks->stacks, node)->parent;
}
